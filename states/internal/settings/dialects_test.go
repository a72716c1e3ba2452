package settings

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// words takes the words to add and to remove with | between them.
func words(key, add, remove string) Setting {
	split := func(text string) []string { return strings.FieldsFunc(text, func(c rune) bool { return c == '|' }) }
	return Setting{Key: strings.Split(key, "/"), Words: &Words{Add: split(add), Remove: split(remove)}}
}

// machine has the text of each file.
type machine map[string]string

func (m machine) RealPath(path string) (string, error) { return path, nil }

func (m machine) ReadFile(path string) ([]byte, error) {
	if text, found := m[path]; found {
		return []byte(text), nil
	}
	return nil, fs.ErrNotExist
}

func (m machine) List(dir string) (names []string, _ error) {
	for _, path := range slices.Sorted(maps.Keys(m)) {
		if filepath.Dir(path) == dir {
			names = append(names, filepath.Base(path))
		}
	}
	return names, nil
}

const (
	sshdConfig = "/etc/ssh/sshd_config"
	sshdDropIn = "/etc/ssh/sshd_config.d/50-cloud.conf"
	includes   = "Include /etc/ssh/sshd_config.d/*.conf\n"
	pgConf     = "/etc/postgresql/15/main/postgresql.conf"
	myCnf      = "/etc/mysql/my.cnf"
	phpINI     = "/etc/php/8.2/cli/php.ini"
	smbConf    = "/etc/samba/smb.conf"
	appUnit    = "/usr/lib/systemd/system/app.service"
	appDropIn  = "/etc/systemd/system/app.service.d/50.conf"
	grub       = "/etc/default/grub"
)

type editCase struct {
	path, before, after string
	settings            []Setting
	others              machine
}

func (c editCase) edit(text string) (Result, error) {
	return File{Path: c.path, Format: FormatOf(c.path, ""), Machine: c.others}.Edit(text, c.settings)
}

func TestDialects(t *testing.T) {
	for _, c := range []editCase{
		{
			sshdConfig, "#X11Forwarding no\nport=22 # why\n\n# Uploads\nMatch User up\n  PasswordAuthentication yes\n",
			"#X11Forwarding no\nX11Forwarding yes\nport=23 # why\nPort 24\nPasswordAuthentication no\n\n# Uploads\nMatch User up\n  PasswordAuthentication yes\n  Banner none\n\nMatch Group g\n  PermitTTY no\n",
			[]Setting{
				set("X11Forwarding", true), set("Port", []any{23, 24}), set("PasswordAuthentication", false),
				set("match user up/Banner", "none"), set("Match Group g/PermitTTY", false),
			}, nil,
		},
		{
			sshdConfig, "# Top\n\n" + includes + "PasswordAuthentication yes\n", "# Top\nPasswordAuthentication no\n\n" + includes,
			[]Setting{set("PasswordAuthentication", "no")}, machine{sshdDropIn: "passwordauthentication yes\n"},
		},
		{
			sshdConfig, "ChallengeResponseAuthentication yes\n", "KbdInteractiveAuthentication no\nChallengeResponseAuthentication yes\n",
			[]Setting{set("KbdInteractiveAuthentication", false)}, nil,
		},
		{sshdConfig, "PermitTTY yes\nMatch all\nPermitTTY yes", "PermitTTY no\nMatch all\nPermitTTY no", []Setting{set("PermitTTY", false)}, nil},
		{sshdConfig, "AllowUsers a b\nAllowUsers c\n", "AllowUsers a\nAllowUsers c d\n", []Setting{words("AllowUsers", "a|d", "b")}, nil},
		{sshdConfig, "UsePAM yes\nMatch User a\n PermitTTY no\n", "UsePAM yes\n", []Setting{set("Match User a", nil)}, nil},
		{
			pgConf, "prefix = '%m '\t# why\n#work_mem = 4MB\nPort 1\nport = 2\nshared_buffers = 1GB\nfsync = true\nlibs_libraries = 'a, b'\n",
			"prefix = 'it''s \\\\'\t# why\n#work_mem = 4MB\nwork_mem = 8MB\nPort 1\nport = 3\nshared_buffers = 1GB\nfsync = true\nlibs_libraries = 'a, b, c'\nx.y = '*'\n",
			[]Setting{
				set("prefix", `it's \`), set("work_mem", "8MB"), set("port", 3), set("shared_buffers", "1024MB"), set("fsync", true),
				words("libs_libraries", "c", ""), set("x/y", "*"),
			}, nil,
		},
		{
			pgConf, "port = 1\ninclude_dir = 'conf.d'\n", "include_dir = 'conf.d'\nport = 3\n", []Setting{set("port", 3)},
			machine{"/etc/postgresql/15/main/conf.d/a.conf": "port = 2\n"},
		},
		{
			myCnf, "[mysqld]\nskip-grant-tables\nmax_connections = 1 # why\nlog-bin\n[client]\nport = 1\n",
			"[mysqld]\nmax_connections = 2 # why\nlog-bin = \"/a#b\"\nskip-name-resolve\n[client]\nport = 1\n",
			[]Setting{set("mysqld/skip_grant_tables", nil), set("MySQLd/max-connections", 2), set("mysqld/log_bin", "/a#b"), set("mysqld/skip-name-resolve", true)}, nil,
		},
		{
			myCnf, "[mysqld]\nssl = 0\n[server]\nskip-ssl\n", "[mysqld]\n[server]\nskip-ssl\n\n[mysqld]\nssl\n",
			[]Setting{set("mysqld/ssl", true)}, nil,
		},
		{
			phpINI, "[PHP]\nmemory_limit = 1M\nerror_reporting = E_ALL\n[opcache]\n;opcache.enable=1\nsession.name = A\n[PATH=/srv]\nmemory_limit = 3M\n",
			"[PHP]\nmemory_limit = 2M\nerror_reporting = E_ALL & ~E_NOTICE\na.b = \"None\"\nc = \"x;\\${y}\"\n[opcache]\n;opcache.enable=1\nopcache.enable = Off\n[PATH=/srv]\nmemory_limit = 3M\n",
			[]Setting{
				set("Other/memory_limit", "2M"), set("error_reporting", "E_ALL & ~E_NOTICE"), set("opcache/enable", false),
				set("session/name", nil), set("a.b", "None"), set("c", "x;${y}"),
			}, nil,
		},
		{
			smbConf, "[Global]\n   Work Group = A ; b\n   hosts allow = a \\\n  b\n[s]\n   writeable = yes\n",
			"[Global]\n   Work Group = C\n   hosts allow = a \\\n  b\n   idmap config * : backend = tdb\n[s]\n   writeable = yes\n   read only = yes\n",
			[]Setting{set("workgroup", "C"), set("global/idmap config * : backend", "tdb"), set("s/read only", true), set("global/hosts allow", "a b")}, nil,
		},
		{
			appUnit, "[Service]\nExecStart=/bin/a \\\n# b\n  User=c\nEnvironment=A=1\nEnvironment=B=2\n",
			"[Service]\nExecStart=/bin/a \\\n# b\n  User=c\nEnvironment=B=2\nEnvironment=C=3\nUser=d\n",
			[]Setting{set("Service/Environment", []any{"B=2", "C=3"}), set("Service/User", "d")}, nil,
		},
		{appUnit, "[Service]\nNice=1\nExecStart=/bin/a \\", "[Service]\nNice=1\nUser=d\nExecStart=/bin/a \\", []Setting{set("User", "d")}, nil},
		{
			appDropIn, "", "[Service]\nExecStart=\nExecStart=/bin/b\n", []Setting{set("Service/ExecStart", "/bin/b")},
			machine{appUnit: "[Service]\nExecStart=/bin/a\n"},
		},
		{"/etc/environment", "A=\"a\\$\" # why\r\nB=1\r\n", "A='a$'# why\r\nB=1\nC=\"it's\"\n", []Setting{set("A", "a$"), set("B", 1), set("C", "it's")}, nil},
		{
			"/etc/a.ini", "[a]\nlist = 1\n\n   2\nflag\nq = 'x'\nr = 1\n  2\n", "[a]\nlist = 3\n   4\nflag\nq = 'y z'\nr = 1\n  2\nbare\nnew = 1\n",
			[]Setting{set("a/list", "3\n4"), set("a/flag", true), set("a/q", "y z"), set("a/bare", []any{}), set("a/new", 1)}, nil,
		},
		{"/etc/a.ini", "[a]\nk:1\n", "[a]\nk:2\nn: 3\n", []Setting{set("a/k", 2), set("a/n", 3)}, nil},
		{
			grub, "A=\"quiet  $B console=tty0 x=\\\"y z\\\"\" # why\nC=''\n", "A=\"$B x=\\\"y z\\\" console=ttyS0,9600\" # why\nC='c'\nD=d\n",
			[]Setting{words("A", "console=ttyS0,9600", "quiet|console=*"), words("C", "c", ""), words("D", "d", "e"), words("E", "", "e")}, nil,
		},
		{grub + ".d/a.cfg", "", "A=\"$A b\"\n", []Setting{words("A", "a|b", "")}, machine{grub: "A=a\n"}},
		{"/a.json", `{"a": ["x", "y"], "n": 1234567890123456789}`, `{"a": ["y","z"], "n": 1234567890123456701}`, []Setting{words("a", "z", "x"), set("n", int64(1234567890123456701))}, nil},
		{
			"/a.yaml", "base: &b   {x: 1, y: , z: 'é'}  # why\n\n80: http\nuse:\n    <<: *b\ntext: >\n  one\n\n  two\nlist:\n    - a  # first\n    # about b\n    - b\nk: |\n  # t\n...\n---\n{a:  1}\n",
			"base: &b   {x: 1, y: , z: 'é'}  # why\n\n80: https\nuse:\n    <<: *b\n    x: 2\ntext: >\n  one\n\n  two\nlist:\n    # about b\n    - b\n    - c\nk: 123456789012345678901234567890\no:\n    m: 1\n...\n---\n{a:  1}\n",
			[]Setting{set("80", "https"), set("use/x", 2), set("list", []any{"b", "c"}), set("k", wholeNumber("123456789012345678901234567890")), set("o/m", 1)}, nil,
		},
		{
			"/a.yaml", "é: {a: 1, b: [1], c: \"x\"} # why\nd: &d 1 # kept\ne: # note\n  f: 1\n", "é: {b: [2, 'a,b'], g: 1} # why\nd: &d |- # kept\n  a\n  b\ne: {} # note\n",
			[]Setting{set("é/a", nil), set("é/c", nil), set("é/b", []any{2, "a,b"}), set("é/g", 1), set("d", "a\nb"), set("e/f", nil)}, nil,
		},
		{
			"/a.yaml", "a: yes\nb: [no, !x y]\nl:\n  -\n    k: 1\nt: |\n  x", "a: \"yes\"\nb: [no, !x y, \"=\"]\nl:\n  -\n    k: 1\n  - 0.00001\nt: |\n  x",
			[]Setting{set("a", "yes"), words("b", "=", ""), set("l", []any{table{"k": 1}, 0.00001})}, nil,
		},
		{"/a.yaml", "# top\na: 1\n", "# top\n{}\n", []Setting{set("a", nil)}, nil},
		{smbConf, "[s]\nvalid users = a, e,b\npublic = yes\n", "[s]\nvalid users = a,b,c\n", []Setting{words("s/valid users", "c", "e"), set("s/guest ok", nil)}, nil},
		{"/tox.ini", "[t]\ndeps =\n  a\n  low: b\n", "[t]\ndeps =\n  low: b\n  c\n", []Setting{words("t/deps", "c", "a")}, nil},
		{myCnf, "[mysqld]\n", "[mysqld]\nsync_binlog=1\nlog_bin\n", []Setting{set("mysqld/sync_binlog", true), set("mysqld/log_bin", true)}, nil},
		{
			sshdConfig, "Subsystem sftp a\nMatch Address 10.0.0.1\n PermitTTY no\n", "Subsystem sftp a\nSubsystem b c\n",
			[]Setting{set("Subsystem", "b c"), set("Match Address 10/0/0/1", nil)}, nil,
		},
		{"/a.yaml", "---\n# none\n---\nb: 1\n", "---\n# none\na: 1\n---\nb: 1\n", []Setting{set("a", 1)}, nil},
	} {
		got, err := c.edit(c.before)
		if err != nil || got.Text != c.after || got.Overrides != nil {
			t.Errorf("%s: %v %v\n got %q\nwant %q", c.path, err, got.Overrides, got.Text, c.after)
		}
	}
}

func TestTheWinnerIsNamed(t *testing.T) {
	for _, c := range []editCase{
		{
			"/etc/ssh/sshd_config.d/60.conf", "", "overridden by " + sshdDropIn + ":2", []Setting{set("PermitTTY", false)},
			machine{sshdConfig: includes, sshdDropIn: "\nPermitTTY yes\n"},
		},
		{sshdDropIn, "", "more values at " + sshdConfig + ":2", []Setting{set("Port", 23)}, machine{sshdConfig: includes + "Port 22\n"}},
		{sshdDropIn, "", sshdConfig + " does not include it", []Setting{set("Port", 23)}, machine{sshdConfig: "Port 22\n"}},
		{sshdConfig, includes, sshdDropIn + ":2", []Setting{set("PermitTTY", false)}, machine{sshdDropIn: "Match all\nPermitTTY yes\n"}},
		{pgConf, "data_directory = '/data'\n", "/data/postgresql.auto.conf:1", []Setting{set("port", 1)}, machine{"/data/postgresql.auto.conf": "port = '2'\n"}},
		{
			"/etc/mysql/conf.d/a.cnf", "", "/etc/mysql/conf.d/b.cnf:2", []Setting{set("mysqld/bind-address", "::")},
			machine{myCnf: "!includedir /etc/mysql/conf.d/\n", "/etc/mysql/conf.d/b.cnf": "[mariadb]\nbind_address=127.0.0.1\n"},
		},
		{phpINI, "", "conf.d/a.ini:1", []Setting{set("memory_limit", "1G")}, machine{"/etc/php/8.2/cli/conf.d/a.ini": "memory_limit=2G\n"}},
		{appUnit, "[Service]\n", appDropIn + ":2", []Setting{set("Nice", 1)}, machine{appDropIn: "[Service]\nNice=2\n"}},
		{appUnit, "[Service]\n", appDropIn + ":2", []Setting{set("Environment", "A=1")}, machine{appDropIn: "[Service]\nEnvironment=\"A=2\"\n"}},
		{appUnit, "[Service]\n", appDropIn + ":2", []Setting{set("ExecStart", "/a")}, machine{appDropIn: "[Service]\nExecStart=\nExecStart=/b\n"}},
		{appUnit, "[Service]\n", "/etc/systemd/system/app.service hides it", []Setting{set("Nice", 1)}, machine{"/etc/systemd/system/app.service": ""}},
		{
			"/etc/systemd/journald.conf", "[Journal]\n", "journald.conf.d/a.conf:2", []Setting{set("Storage", "none")},
			machine{"/usr/lib/systemd/journald.conf.d/a.conf": "[Journal]\nStorage=auto\n"},
		},
		{grub, "A=a\n", "grub.d/50.cfg:1", []Setting{words("A", "b", "")}, machine{grub + ".d/50.cfg": "A=c\n"}},
		{grub, "A=a\n", "grub.d/50.cfg:1", []Setting{words("A", "", "c")}, machine{grub + ".d/50.cfg": "A=\"$A c\"\n"}},
	} {
		got, err := c.edit(c.before)
		if err != nil || len(got.Overrides) != 1 || !strings.Contains(got.Overrides[0].Error(), c.after) {
			t.Errorf("%s: %v, %v; want %s", c.path, got.Overrides, err, c.after)
		}
	}
}

func TestEditsThatWouldMislead(t *testing.T) {
	for _, c := range []editCase{
		{sshdConfig, "", "goes by a default", []Setting{words("AllowUsers", "ada", "")}, nil},
		{sshdConfig, "AllowUsers ada\n", "no word would be left", []Setting{words("AllowUsers", "", "ada")}, nil},
		{sshdConfig, "Ciphers +a,b\n", "relative to sshd's default", []Setting{words("Ciphers", "", "a")}, nil},
		{myCnf, "", "any value would turn it on", []Setting{set("mysqld/log-bin", false)}, nil},
		{grub, "A=a\nA+=b\n", "adds to it with +=", []Setting{set("A", "a")}, nil},
		{"/a.yaml", "x: &d\n  r: 1\ns:\n  <<: *d\n  r: 2\n", "would not give the right values", []Setting{set("s/r", nil)}, nil},
		{"/a.ini", "[a]\n", "take the further lines for keys", []Setting{set("a/k", "\nadmin = true")}, nil},
		{pgConf, "", "goes by a default", []Setting{words("search_path", "app", "")}, nil},
	} {
		if _, err := c.edit(c.before); err == nil || !strings.Contains(err.Error(), c.after) {
			t.Errorf("%s: the error is %v", c.path, err)
		}
	}
}

func TestFormatOf(t *testing.T) {
	for path, want := range map[string]string{
		"/srv/my.cnf": "mysql", "/etc/my.cnf.d/a.cnf": "mysql", "/etc/php.d/a.ini": "php", "/etc/php/8.2/fpm/pool.d/www.conf": "php",
		"/var/lib/pgsql/data/postgresql.conf": "postgresql", "/etc/systemd/system/a.service": "systemd", "/etc/systemd/logind.conf": "systemd",
		"/etc/environment": "environment", sshdDropIn: "sshd", "/etc/ssh/ssh_config": "ini", "/etc/grafana/grafana.ini": "ini",
	} {
		if got := FormatOf(path, "ini"); got != want {
			t.Errorf("%s is %q, not %q", path, got, want)
		}
	}
}
