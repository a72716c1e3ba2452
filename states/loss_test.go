package states

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"trueup/engine"
)

func TestAnEmptyValueNeverWidensARemoval(t *testing.T) {
	const cut = "an empty value has cut the path"
	const preamble = `
variable "e" { default = "" }
locals {
  dir  = "/srv/apps/${var.e}"
  dirs = { a = { dir = "/srv/apps/${var.e}" } }
}
file "name" { path = "/srv/named/${var.e}" }
`
	for text, want := range map[string]string{
		`directory a: purge = true; path = "/srv/apps/${var.e}"`:                                         cut,
		`directory a: recursive = true; path = "/srv/apps/${var.e}/"`:                                    cut,
		`directory a: ensure = "absent"; path = "/srv/apps/${var.e}/${var.e}"`:                           cut,
		`directory a: ensure = "absent"; path = "apps/${var.e}"`:                                         cut,
		`directory a: ensure = "absent"; path = local.dir`:                                               cut,
		`directory a: ensure = "absent"; path = "${local.dir}/."`:                                        cut,
		`directory a: ensure = "absent"; path = local.dirs["a"].dir`:                                     cut,
		`directory a: ensure = "absent"; path = true ? local.dir : "/srv/b"`:                             cut,
		`directory a: ensure = "absent"; path = format("/srv/apps/%s", var.e)`:                           cut,
		`directory a: ensure = "absent"; path = join("/", ["/srv/apps", var.e])`:                         cut,
		`directory a: ensure = "absent"; path = "/srv/apps/${lower(trimspace(" "))}"`:                    cut,
		`directory a: ensure = "absent"; path = trimsuffix(local.dir, "/")`:                              cut,
		`directory a: ensure = "absent"; for_each = ["a", ""]; path = "/srv/apps/${each.key}"`:           cut,
		`directory a: ensure = "absent"; for_each = local.dirs; path = each.value.dir`:                   cut,
		`directory a: ensure = "absent"; for_each = [for n in [""] : "/srv/apps/${n}"]; path = each.key`: cut,
		`directory a: purge = true; shared = true; path = file.name.path`:                                cut,
		`file a: ensure = "absent"; force = true; path = local.dir`:                                      cut,
		`symlink a: ensure = "absent"; path = local.dir`:                                                 cut,
		`download a: ensure = "absent"; path = local.dir`:                                                cut,
		`archive a: ensure = "absent"; path = local.dir`:                                                 cut,
		`git a: ensure = "absent"; path = local.dir`:                                                     cut,
		`mount a: ensure = "absent"; path = local.dir`:                                                   cut,
		`module a: source = "./inner"; name = var.e`:                                                     cut,
		`module a: source = "./inner"; name = "a"; other = local.dir`:                                    cut,
		`file_line /f: ensure = "absent"; match = "^${var.e}"`:                                           "match every line",
		`file_line /f: line = "a"; match = "^${var.e}.*"`:                                                "match every line",

		`directory /home: purge = true`:                          "allow_system_dir",
		`directory /usr/local/: recursive = true`:                "allow_system_dir",
		`directory /: purge = true; allow_system_dir = true`:     "wreck the machine",
		`directory /var/lib: ensure = "absent"`:                  "wreck the machine",
		`file /usr/../etc: ensure = "absent"; force = true`:      "wreck the machine",
		`symlink /bin: ensure = "absent"`:                        "wreck the machine",
		`directory /opt: purge = true; allow_system_dir = true`:  "",
		`directory /home: mode = "0755"`:                         "",
		`directory a: path = local.dir`:                          "",
		`directory a: purge = true; path = "/srv/apps/"`:         "",
		`directory a: purge = true; path = "${var.e}/srv/apps"`:  "",
		`directory a: purge = true; path = "/srv/${var.e}/apps"`: "",
		`directory a: purge = true; path = "/srv/${var.e}apps"`:  "",
		`directory a: purge = true; path = "/srv/apps${var.e}"`:  "",

		`directory a: purge = true; path = local.dir; when = var.e != ""`:                  "",
		`directory a: purge = true; path = var.e == "" ? "/srv/b" : local.dir`:             "",
		`directory a: purge = true; path = "/srv/${coalesce(var.e, "b")}"`:                 "",
		`directory a: purge = true; path = join("/", compact(["/srv/b", var.e]))`:          cut,
		`directory a: purge = true; path = "/srv/b${var.e == "" ? "" : "/${var.e}"}"`:      "",
		`directory a: purge = true; path = "/srv/b%{ if var.e != "" }/${var.e}%{ endif }"`: "",
		`module a: source = "./inner"; name = "a"`:                                         "",
		`file_line /f: line = "a"; match = ".*"`:                                           "",
		`file_line /f: line = "a"; match = "^${var.e}a"`:                                   "",
	} {
		files := fstest.MapFS{
			"s/main.hcl": {Data: []byte(preamble + parseBlock(text).String())},
			"s/inner/main.hcl": {Data: []byte(`
variable "name" { type = string }
variable "other" { default = "/srv/other" }
directory "d" {
  for_each = ["/srv/inner/${var.name}", var.other]
  path     = each.key
  ensure   = "absent"
}`)},
		}
		_, diags := engine.Load(engine.Source{Path: "/s", Files: files, Types: Types()})
		if got := fmt.Sprint(diags); !strings.Contains(got, want) || (want == "" && len(diags) > 0) {
			t.Errorf("%s gives %s, want %q", text, got, want)
		}
	}
}

func TestAnEmptyKeyAmongExclusiveOnes(t *testing.T) {
	l := newLoader(t)
	for keys, refused := range map[string]bool{
		`[""]`: true, `[local.a, " \n"]`: true, `[null]`: true, `["# none"]`: true, `["", local.late]`: true,
		`[]`: false, `[local.a, null]`: false, `["# hers\n${local.a}\n\n"]`: false, `[local.late]`: false,
	} {
		b := parseBlock(`user a: exclusive_keys = true; authorized_keys = ` + keys)
		if _, problems := l.load(b); (problems != "") != refused {
			t.Errorf("%s gives %q", keys, problems)
		}
		if _, problems := l.load(b.with("false", "exclusive_keys")); problems != "" {
			t.Errorf("%s, not exclusive, gives %q", keys, problems)
		}
	}
}

func TestResourcesThatUndoEachOther(t *testing.T) {
	l := newLoader(t)
	pairs := map[[2]string]bool{
		{`user a: groups = ["users"]`, `group adm: add_members = ["a"]`}:                                          true,
		{`user a: groups = []`, `group adm: members = ["a"]`}:                                                     true,
		{`user a: groups = ["adm"]`, `group adm: members = ["b"]`}:                                                true,
		{`user a: optional_groups = ["adm"]`, `group adm: remove_members = ["a"]`}:                                true,
		{`user a: ensure = "absent"`, `group adm: members = ["a"]`}:                                               true,
		{`user a: groups = ["adm"]`, `group adm: ensure = "absent"`}:                                              true,
		{`user a: authorized_keys = [local.a]`, `authorized_key k: user = "a"; key = local.a; ensure = "absent"`}: true,
		{`user a: authorized_keys = [local.a]`, `authorized_key k: user = "a"; key = "restrict ${local.a}"`}:      true,
		{`user a: authorized_keys = [local.a]`, `file /home/a/.ssh/authorized_keys: content = local.b`}:           true,
		{`user a: authorized_keys = [local.a]`, `directory /home/a/.ssh: ensure = "absent"`}:                      true,
		{`user a: home = "/srv/a"`, `directory /srv/a: ensure = "absent"`}:                                        true,
		{`file_line /f: line = "a"`, `file_line b: path = "/f"; line = "a"; ensure = "absent"`}:                   true,
		{`file_line /f: line = "a 1"`, `file_line b: path = "/f"; match = "^a "; line = "a 2"`}:                   true,
		{`file_block /f: content = "a\nb"`, `file_line /f: match = "^b"; ensure = "absent"`}:                      true,
		{`file_line /d/f: line = "a"`, `directory /d: ensure = "absent"`}:                                         true,
		{`archive /d/a: source = "plain"`, `directory /d: ensure = "absent"`}:                                     true,
		{`git /d: url = "/a"`, `directory /d: ensure = "absent"`}:                                                 true,
		{`git /d: ensure = "absent"`, `file /d/f`}:                                                                true,
		{`alternative a: path = "/a"`, `alternative b: name = "a"; path = "/a"; ensure = "absent"`}:               true,
		{`swap all: ensure = "absent"`, `swap /swap: size = "1M"`}:                                                true,

		{`user a: groups = ["adm"]`, `group adm: members = ["a", "b"]`}:                                 false,
		{`user a: groups = ["users"]; exclusive_groups = false`, `group adm: add_members = ["a"]`}:      false,
		{`user a: groups = ["users", local.late]`, `group adm: add_members = ["a"]`}:                    false,
		{`user a: groups = ["adm"]`, `group adm: members = ["b", local.late]`}:                          false,
		{`user a: groups = ["users"]`, `group adm: add_members = ["a"]; shared = true`}:                 false,
		{`user a: group = "adm"`, `group adm: members = ["b"]`}:                                         false,
		{`user a: optional_groups = ["adm"]`, `group adm: ensure = "absent"`}:                           false,
		{`user a: authorized_keys = [local.a]`, `authorized_key k: user = "a"; key = local.a`}:          false,
		{`user a: authorized_keys = [local.a]`, `file /home/a/.ssh/authorized_keys: content = local.a`}: false,
		{`file_line /f: line = "a 1"`, `file_line b: path = "/f"; match = "^a "; line = "a 1"`}:         false,
		{`file_line /f: line = "a"`, `file_line /g: line = "a"; ensure = "absent"`}:                     false,
		{`archive /d: source = "plain"`, `directory /d/doc: ensure = "absent"`}:                         false,
		{`archive /d/a: source = "plain"`, `directory /d: ensure = "absent"; onlyif = "false"`}:         false,
	}
	for pair, conflict := range pairs {
		a := parseBlock(pair[0])
		b := parseBlock(pair[1])
		for _, blocks := range [][]block{{a, b}, {b, a}} {
			_, problems := l.load(blocks...)
			namesBoth := strings.Contains(problems, "Conflict") && strings.Contains(problems, a.kind) && strings.Contains(problems, b.kind)
			if (conflict && !namesBoth) || (!conflict && problems != "") {
				t.Errorf("%s%sgive %q; want a conflict: %t", blocks[0], blocks[1], problems, conflict)
			}
		}
	}
}

func TestWhatGoesFirst(t *testing.T) {
	l := newLoader(t)
	const unit = `systemd_unit a: sections = { Service = { User = user.a.name } }`
	for _, order := range [][2]string{
		{`user a`, unit},
		{`user a`, unit + `; ensure = "absent"`},
		{unit + `; ensure = "absent"`, `user a: ensure = "absent"`},
		{`user a: ensure = "absent"`, unit + `; ensure = "absent"; require = [user.a]`},
		{`user a: ensure = "absent"`, `file /f: ensure = "absent"; owner = user.a.uid`},
		{`user a: ensure = "absent"`, `command a: run = "echo ${user.a.name}"`},
		{`package zsh`, `user a: shell = "/bin/zsh"`},
		{`user a: shell = "/opt/sh"`, `file /opt/sh: require = [user.a]`},
	} {
		first := parseBlock(order[0])
		second := parseBlock(order[1])
		for _, blocks := range [][]block{{first, second}, {second, first}} {
			states, problems := l.load(blocks...)
			if problems != "" {
				t.Fatal(problems)
			}
			position := func(b block) int {
				return slices.IndexFunc(states.Nodes(), func(n engine.Node) bool { return strings.HasPrefix(n.Address, b.kind) })
			}
			if position(first) > position(second) {
				t.Errorf("%s does not come before %s", order[0], order[1])
			}
		}
	}
}
