package states

import (
	"slices"
	"strings"
	"testing"

	"trueup/engine"
)

func TestALateValueHidesNoConflict(t *testing.T) {
	l := newLoader(t)
	for _, pair := range [][2]string{
		{`acl /d: entries = ["u:a:r", local.late]`, `acl b: path = "/d"; entries = "user:a:rw"`},
		{`acl /d: entries = ["u:a:r", local.late]`, `acl b: path = "/d"; entries = "u:b:r"; exclusive = true`},
		{`alternative a: path = "/a"; priority = local.late`, `alternative b: name = "a"; path = "/b"`},
		{`apt_repository a: url = local.late`, `file /etc/apt/sources.list.d/a.sources: content = "a"`},
		{`archive /a: url = local.late; checksum = local.late`, `archive b: path = "/a"; name = "/a"; ensure = "absent"`},
		{`authorized_key a: user = "a"; key = [local.a, local.late]`, `authorized_key b: user = "a"; key = local.a; ensure = "absent"`},
		{`authorized_key a: user = "a"; key = local.late`, `user a: authorized_keys = local.late; exclusive_keys = true`},
		{`ca_certificate a: content = local.late`, `ca_certificate b: name = "a"; ensure = "absent"`},
		{`cron a: schedule = "@daily"; command = local.late`, `cron b: name = "a"; schedule = "@hourly"; command = local.late`},
		{`debconf a/b: value = local.late`, `debconf c: name = "a/b"; ensure = "absent"`},
		{`directory /a: owner = local.late`, `file /a`},
		{`download /a: url = local.late; checksum = local.late`, `file_line /a: line = "a"`},
		{`file /f: content = local.late`, `file_line /f: line = "a"`},
		{`file /f: content_base64 = local.late`, `file_replace /f: pattern = local.late; replacement = "a"`},
		{`file /f.json: content = "{}"; owner = local.late`, `file_setting /f.json: set = local.late`},
		{`file_block /f: content = local.late`, `file_block b: path = "/f"; name = "/f"; ensure = "absent"`},
		{`file_line /f: match = "a"; line = local.late`, `file_line b: path = "/f"; match = "a"; ensure = "absent"`},
		{`file_setting /f.json: set = { a = 4, id = local.late }`, `file_setting b: path = "/f.json"; set = { a = 2 }`},
		{`file_setting /f.json: set = { a = { b = 1, c = local.late } }`, `file_setting b: path = "/f.json"; remove = ["a.b", local.late]`},
		{`file_setting /f.json: set = { a = [local.late] }; ensure = "absent"`, `file_setting b: path = "/f.json"; set = { a = 2 }`},
		{`filesystem /dev/x: type = local.late`, `partition_table /dev/x`},
		{`gem_package a: version = "1"; force = local.late`, `gem_package b: name = "a"; ensure = "absent"`},
		{`gem_package a: version = "1"; exclusive = true`, `gem_package b: names = ["a:2"]; force = local.late`},
		{`pip_package A_b: version = "1"; force = local.late`, `pip_package b: names = ["a.B==2"]`},
		{`git /g: url = "/a"; ref = local.late`, `git b: path = "/g"; url = "/b"; ref = local.late`},
		{`group a: gid = 5; members = local.late`, `group b: gid = 5`},
		{`grow /: partition = local.late`, `grow b: path = "/"; partition = local.late; filesystem = false`},
		{`host_entry a: ip = local.late; aliases = ["c", local.late]`, `host_entry b: ip = "192.0.2.1"; aliases = ["c"]`},
		{`kernel_module a: options = local.late`, `kernel_module b: name = "a"; ensure = "absent"`},
		{`known_host a: key = local.late`, `known_host b: name = "a"; ensure = "absent"`},
		{`kubelet_runtime a: runtime = "containerd"; socket = local.late`, `kubelet_runtime b: runtime = "dockershim"; socket = local.late`},
		{`mount /m: device = local.late`, `mount b: path = "/m"; ensure = "absent"`},
		{`package a: version = "1"; recommends = local.late`, `package b: names = ["a"]; version = "2"`},
		{`package a: version = local.late`, `package b: names = ["a"]; ensure = "absent"`},
		{`package a: hold = local.late`, `package b: names = ["a"]; ensure = "purged"; version = local.late`},
		{`rpm_repository a: url = local.late`, `file_line /etc/yum.repos.d/a.repo: line = "a"`},
		{`service a: health = { http = local.late }`, `service a.service: ensure = "stopped"`},
		{`sudoers a: content = local.late`, `file /etc/sudoers.d/a`},
		{`swap /swap: size = local.late`, `swap b: device = "/swap"; ensure = "absent"`},
		{`symlink /l: target = local.late`, `directory /l`},
		{`sysctl a.b: value = 1; persist = local.late`, `sysctl a/b: value = 2; persist = local.late`},
		{`systemd_unit a: sections = { Unit = local.late }`, `file_line /etc/systemd/system/a.service: line = "a"`},
		{`user a: uid = 5; home = local.late`, `user b: uid = 5; shell = local.late`},
	} {
		a := parseBlock(pair[0])
		b := parseBlock(pair[1])
		for _, blocks := range [][]block{{a, b}, {b, a}} {
			if _, problems := l.load(blocks...); !strings.Contains(problems, "Conflict") {
				t.Errorf("%s%sshould conflict, but give:\n%s", blocks[0], blocks[1], problems)
			}
		}
	}
}

func TestBlocksThatMayAgreeLoad(t *testing.T) {
	l := newLoader(t)
	for _, pair := range [][2]string{
		{`authorized_key a: user = "a"; key = [local.a, local.late]`, `authorized_key b: user = "a"; key = local.b; ensure = "absent"`},
		{`authorized_key a: user = "a"; key = [local.a, local.late]`, `authorized_key b: user = "a"; key = [local.a, local.late]`},
		{`authorized_key a: user = "a"; key = local.a`, `user a: authorized_keys = [local.b]; exclusive_keys = local.late`},
		{`file /f: content = "a"; replace = local.late`, `file_line /f: line = "a"`},
		{`file /f: mode = local.late`, `file_line /f: line = local.late`},
		{`file_setting /f.json: set = { a = 4, id = local.late }`, `file_setting b: path = "/f.json"; set = { a = 4, id = 7 }`},
		{`file_setting /f.json: set = { a = [1, local.late] }`, `file_setting b: path = "/f.json"; set = { a = [1, 2] }`},
		{`file_setting /f.json: set = { a = local.late }`, `file_setting b: path = "/f.json"; remove = ["a"]`},
		{`file_setting /f.json: set = { a = local.late }; ensure = "absent"`, `file_setting b: path = "/f.json"; set = { a = 1 }`},
		{`file_setting /f.json: remove = [["a", local.late]]`, `file_setting b: path = "/f.json"; set = { a = {} }`},
		{`group a: gid = local.late`, `group b: gid = local.late`},
		{`host_entry a: ip = local.late; aliases = [local.late]`, `host_entry b: ip = local.late; aliases = local.late`},
		{`package a: version = local.late`, `package b: names = ["a"]; version = "1"`},
		{`package a: hold = local.late`, `package b: names = ["a"]; hold = true`},
		{`package a: ensure = "absent"; version = local.late`, `package b: names = ["a"]; ensure = "absent"`},
		{`sysctl a.b: value = local.late`, `sysctl a/b: value = local.late`},
		{`user a: uid = local.late`, `user b: uid = 0`},
	} {
		a := parseBlock(pair[0])
		b := parseBlock(pair[1])
		for _, blocks := range [][]block{{a, b}, {b, a}} {
			if _, problems := l.load(blocks...); problems != "" {
				t.Errorf("%s%sare refused:\n%s", blocks[0], blocks[1], problems)
			}
		}
	}
}

func TestEdgesBesideLateArguments(t *testing.T) {
	l := newLoader(t)
	for _, test := range []struct {
		needer, supplier string
		want             bool
	}{
		// A late argument may be null, so a user may still bring the group and the home of its own name.
		{`file /f: group = "a"`, `user a: shell = local.late`, true},
		{`file /f: group = "a"`, `user a: group = local.late`, true},
		{`file /f: group = "a"`, `user a: gid = local.late`, true},
		{`file /home/a/f`, `user a: shell = local.late`, true},
		{`file /home/a/f`, `user a: home = local.late`, true},
		{`file /home/a/f`, `user a: system = local.late`, true},
		{`file /home/a/f`, `user a: create_home = local.late`, true},
		{`file /h/f`, `user a: home = "/h"; system = local.late`, true},
		{`user a: groups = ["b", local.late]`, `group b`, true},
		{`user a: gid = local.late`, `group a`, true},
		{`user a: system = local.late`, `directory /home`, true},
		{`mount /m: device = "LABEL=a"`, `filesystem /dev/x: type = local.late; label = "a"`, true},
		{`mount /m: device = "LABEL="`, `filesystem /dev/x: type = "ext4"; label = local.late`, false},
		{`download /f: url = ["file:///a", local.late]; checksum = local.sum`, `file /a`, true},
	} {
		needer := parseBlock(test.needer)
		supplier := parseBlock(test.supplier)
		states, problems := l.load(needer, supplier)
		if problems != "" {
			t.Fatal(problems)
		}
		nodes := states.Nodes()
		node := nodes[slices.IndexFunc(nodes, func(n engine.Node) bool { return strings.HasPrefix(n.Address, needer.kind) })]
		got := slices.ContainsFunc(node.After, func(e engine.Edge) bool { return strings.HasPrefix(e.Address, supplier.kind) })
		if got != test.want {
			t.Errorf("%s comes after %s: %t, want %t", test.needer, test.supplier, got, test.want)
		}
	}
}
