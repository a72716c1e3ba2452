package salt

import (
	"cmp"
	"path"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/lang/lazy"
)

// accessFunctions are those for ACLs and SELinux.
var accessFunctions = stateFunctions{
	"acl.present":                     (*state).acl,
	"acl.absent":                      (*state).acl,
	"acl.list_present":                (*state).acl,
	"acl.list_absent":                 (*state).acl,
	"selinux.boolean":                 (*state).selinuxBoolean,
	"selinux.mode":                    (*state).selinuxMode,
	"selinux.fcontext_policy_present": (*state).selinuxContext,
	"selinux.fcontext_policy_absent":  (*state).selinuxContext,
	"selinux.fcontext_policy_applied": (*state).selinuxRelabel,
	"selinux.port_policy_present":     (*state).selinuxPort,
	"selinux.port_policy_absent":      (*state).selinuxPort,
}

func (s *state) acl() {
	kind := s.text("acl_type")
	if kind == "" {
		jinja.Fail("it needs acl_type")
	}
	if rest, isDefault := strings.CutPrefix(kind, "d:"); isDefault {
		kind = "default:" + rest
	}
	var names []string
	if strings.HasPrefix(s.function, "list_") {
		names = s.arg("acl_names").Strs()
	} else {
		names = []string{s.text("acl_name")}
	}
	permissions := ":" + cmp.Or(s.text("perms"), "-")
	if s.removes() {
		permissions = ""
	}
	var entries []string
	for _, name := range names {
		entries = append(entries, kind+":"+name+permissions)
	}
	recursive := s.ifTrue("recurse")
	wipes := !s.removes() && s.flag("force", false)
	if entries == nil { // a block without any would remove all
		return
	}
	if recursive != "" && s.IsCutShort(s.name) {
		jinja.Fail("an empty value ends the path %s", s.name)
	}
	add := func() *hcl.Block {
		return s.addNext("acl", "others").
			Set("path", hcl.Quote(s.name)).
			Set("ensure", s.ensure()).
			Set("entries", hcl.Texts(entries...)).
			Set("recursive", recursive).
			Set("allow_system_dir", hcl.When(strings.Count(path.Clean(s.name), "/") > 1, recursive))
	}
	first := add()
	if wipes { // but only when an entry has to be set
		add().Set("exclusive", "true").Set("onchanges", hcl.List(first.Ref())).Set("shared", "true")
		first.Set("shared", "true")
	}
}

func (s *state) selinuxBoolean() {
	if s.arg("value") == nil {
		jinja.Fail("it needs value")
	}
	s.add("selinux_boolean", "name").Set("value", s.boolean("value")).Set("persist", hcl.Bool(s.flag("persist", false)))
}

// selinuxModes has the mode for each way to write it.
var selinuxModes = map[string]string{
	"enforcing": "Enforcing", "1": "Enforcing", "on": "Enforcing",
	"permissive": "Permissive", "0": "Permissive", "off": "Permissive",
	"disabled": "Disabled",
}

func (s *state) selinuxMode() {
	const config = "/etc/selinux/config"
	mode := selinuxModes[strings.ToLower(s.name)]
	if mode == "" {
		s.failAtRun(s.name + " is not an accepted mode")
		return
	}
	line := s.addFor("file_line", "path", config).Set("match", `"^SELINUX="`).Set("line", hcl.Quote("SELINUX="+mode))
	s.skipIf(line, shell("grep", "-qix", "SELINUX="+mode, config))
	now := s.addPart("command", "now").Set("live", "true")
	if mode == "Enforcing" {
		s.skipIf(now.Set("run", hcl.Texts("setenforce", "1")), `test "$(getenforce)" = Enforcing`)
	} else {
		s.skipIf(now.Set("run", hcl.Texts("setenforce", "0")), `test "$(getenforce)" != Enforcing`)
	}
}

// selinuxKinds has the kind of path for each of semanage's letters.
var selinuxKinds = map[string]string{"a": "all", "f": "file", "d": "directory", "l": "symlink", "s": "socket", "p": "pipe"}

// requireText refuses an argument unless it has the value that the machine would use without it.
func (s *state) requireText(name, usual string) {
	if text := s.text(name); text != "" && text != usual {
		s.Refuse(s.arg(name).Place, "The "+name+" "+text, "There is only "+usual+".")
	}
}

func (s *state) selinuxContext() {
	s.requireText("sel_user", "system_u")
	s.requireText("sel_level", "s0")
	kind := selinuxKinds[cmp.Or(s.text("filetype"), "a")]
	if kind == "" {
		s.Refuse(s.arg("filetype").Place, "The filetype "+s.text("filetype"), "There are a, f, d, l, s and p.")
	}
	s.add("selinux_context", "pattern").
		Set("ensure", s.ensure()).
		Set("type", hcl.When(!s.removes(), s.quoted("sel_type"))).
		Set("kind", hcl.When(kind != "all", hcl.Text(kind))).
		Set("check_files", "false")
}

func (s *state) selinuxRelabel() {
	words := []string{"-v", "--", s.name}
	if s.flag("recursive", false) {
		words = append([]string{"-R"}, words...)
	}
	b := s.add("command", "").Set("run", hcl.Texts(append([]string{"restorecon", "-F"}, words...)...))
	s.skipIf(b, "wrong=$(restorecon -n "+shell(words...)+`) && test -z "$wrong"`)
}

var protocolAndPort = lazy.Regexp(`^(tcp|udp)/(\d+(?:-\d+)?)$`)

func (s *state) selinuxPort() {
	s.requireText("sel_range", "s0")
	apart := protocolAndPort().FindStringSubmatch(s.text("protocol") + "/" + s.text("port"))
	parts := protocolAndPort().FindStringSubmatch(s.name)
	if parts == nil {
		parts = apart
	}
	if parts == nil {
		jinja.Fail("it needs a name such as tcp/8080, or protocol and port")
	}
	s.addFor("selinux_port", "port", parts[2]).
		Set("ensure", s.ensure()).
		Set("protocol", hcl.Quote(parts[1])).
		Set("type", hcl.When(!s.removes(), s.quoted("sel_type")))
}
