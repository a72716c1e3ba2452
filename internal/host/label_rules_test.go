package host

import "testing"

func TestLabelOf(t *testing.T) {
	files := map[string]string{
		"files/file_contexts": "/.* u:r:default_t\n/etc/hosts -- u:r:net_t\n/etc(/.*)? u:r:etc_t\n/etc/ssh/ssh_host.*_key -- u:r:key_t\n" +
			"/usr/s?bin(/.*)? u:r:bin_t\n/tmp/.* <<none>>\n/srv/a|/opt/b u:r:either_t\n/var/www(/.*)? u:r:www_t\n",
		"files/file_contexts.homedirs":  `/home/[^/]+/\.ssh(/.*)? u:r:ssh_t`,
		"files/file_contexts.local":     "/etc/app(/.*)? -d u:r:app_t\n",
		"files/file_contexts.subs":      "/web /var/www\n",
		"files/file_contexts.subs_dist": "/bin /usr/bin\n",
	}
	policy := newLabelPolicy(func(name string) string { return files[name] })
	for _, c := range []struct {
		path string
		kind Kind
		want string
	}{
		{"/etc/hosts", File, "net_t"}, {"/etc/hosts", Symlink, "etc_t"}, {"/etc/ssh/ssh_host_rsa_key", File, "key_t"},
		{"/etc/app/a", Directory, "app_t"}, {"/etc/app/a", File, "etc_t"}, {"/bin/a\nb", File, "bin_t"}, {"/binary", File, "default_t"},
		{"/tmp/a", File, ""}, {"/opt/b", File, "either_t"}, {"/home/ada/.ssh", Directory, "ssh_t"}, {"/web/index", File, "www_t"},
	} {
		if got := LabelType(policy.labelOf(c.path, c.kind)); got != c.want {
			t.Errorf("the %s %q gets %q, not %q", c.kind, c.path, got, c.want)
		}
	}
}
