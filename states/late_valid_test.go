package states

import (
	"slices"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// These are the arguments that several types share.
const (
	ownerArgs      = `owner = "app"; group = "app";`
	serverArgs     = `headers = { A = "b" }; proxy = "http://proxy.test"; ca = file("ca.pem"); retries = 1; stall_timeout = "5s";`
	sumsArgs       = `url = ["https://a.test/x", "https://b.test/x"]; checksum = "https://a.test/SUMS"; recheck = true;`
	indexArgs      = `index_url = "https://a.test"; username = "a"; password = "a secret"; ca_file = "/ca"; proxy = "http://p.test"; env = { A = "b" };`
	keyArgs        = `key = file("key"); fingerprint = [file("fingerprint"), "0000000000000000000000000000000000000000"];`
	processArgs    = `run = ["echo", "a"]; shell = "/bin/bash"; user = "app"; login = true; cwd = "/srv"; env = { A = "b" }; stdin = "a";`
	containerdText = `adopt = "keep"; defaults = "a = 1"; settings = "b = 1"; additions = "c = 1"; handlers = ["a"]; cgroup_driver = "systemd";
		uses_hosts = true; override = "d = 1"; is_new = true; version = "2.1";`
	mysqlArgs    = `connection = { host = "db.test", port = 3307, user = "a", password = "b", ssl_mode = "verify-full", ssl_ca = "/ca" };`
	postgresArgs = `connection = { host = "db.test", port = 5433, user = "a", password = "b", database = "c", ssl_mode = "require", ssl_ca = "/ca" };`
	kubeadmText  = `token = "abcdef.0123456789abcdef"; certificate_key = sha256("a"); config = { nodeRegistration = { name = "a" } };`
	kubeletText  = `runtime = "dockershim"; socket = "/run/shim.sock"; cgroup_driver = "systemd"; image_endpoint = "/run/i.sock";
		criproxy = { socket = "/run/p.sock", version = "0.14.0", runtimes = { a = "/run/a.sock" }, unit = "x" };
		sandbox_image = "pause"; cni_bin_dir = "/b"; cni_conf_dir = "/c"; extra_args = ["--v=2"]; node_labels = { a = "b" };
		remove_labels = ["c"]; runtime_class = { name = "gvisor", handler = "runsc" }; node_name = "n";`
)

// validBlocks has, for every type, blocks that together set each argument that may be late.
var validBlocks = []string{
	`acl /d: entries = ["u:app:rw", "d:g:app:rX"]; recursive = true; exclude = ["a"]`,
	`alternative pager: path = "/bin/more"; link = "/usr/bin/pager"; priority = 1`,
	`apt_repository r: url = "https://a.test"; suites = ["a"]; components = ["main"]; architectures = ["amd64"];
		sources = true; options = { A = "b" };` + keyArgs + serverArgs,
	`apt_repository r: url = "https://a.test"; suites = ["./"]; key_url = "https://a.test/key"; fingerprint = file("fingerprint")`,
	`apt_repository r: url = "https://a.test"; unsigned = true`,
	`archive /opt/a: strip_components = 1; include = ["bin"]; exclude = ["doc"]; max_size = "1G";` + sumsArgs + serverArgs + ownerArgs,
	`archive /opt/a: url = "https://a.test/x"; skip_checksum = true`,
	`archive /opt/a: source = "plain"; checksum = local.sum`,
	`assert a: condition = true; message = "m"`,
	`authorized_key a: user = "app"; key = [local.a, local.b]; private = true`,
	`authorized_key a: user = "app"; key = [local.a]`,
	`ca_certificate a: content = file("ca.pem")`,
	`ca_certificate a: source = "ca.pem"`,
	`certificate /c: key_path = "/k"; names = ["a.test", "::1"]; common_name = "a"; organization = "b"; usages = ["server", "client"]; days = 900;
		renew_days = 400; key_type = "ed25519"; key_mode = "0640"; force = true; makedirs = true;` + ownerArgs,
	`certificate /c: key_path = "/k"; common_name = "a"; is_ca = true; renew_days = 400; ca = file("ca.pem"); ca_key = local.late`,
	`certificate /c: key_path = "/k"; common_name = "a"; usages = ["client"]; ca_path = "/ca"; ca_key_path = "/ca.key"`,
	`command a: success_codes = [0, 1]; show_output = true; log = "/log"; warn_on = "a"; changed_on = "b";` + processArgs,
	`container_image a: pinned = true`,
	`containerd_config a: ` + containerdText,
	`containerd_preflight a: program = "/a"; url = "https://a.test"; checksum = local.sum;` + containerdText,
	`containerd_probe a: adopt = "replace"; override = "a = 1"`,
	`containerd_registries a: mirrors = [{ registry = "*", url = "https://a.test", capabilities = ["pull"] }]; purge = true;
		registries = { "a.test" = { server = "http://a.test", ca = "/ca" } }`,
	`cron a: schedule = "@daily"; command = "true"; user = "app"; env = { A = "b" }`,
	`debconf a/b: type = "multiselect"; value = ["a", " b ", "c"]`,
	`debconf a/b: type = "boolean"; value = ["true"]`,
	`directory /d: mode = "0755"; makedirs = true; recursive = true; file_mode = "0644"; dir_mode = "0755"; purge = true;` + ownerArgs,
	`directory /d: source = "tree"; template_vars = { port = 1 }; allow_readable = true`,
	`directory /d: source = "faulty"; template_vars = {}; exclude = ["*.tmpl"]`,
	`download /f: mode = "0644"; makedirs = true; validate = ["test", "-s"];` + sumsArgs + serverArgs + ownerArgs,
	`download /f: url = ["https://a.test/x"]; skip_checksum = true; only_own = true`,
	`file /f: content = "a"; mode = "0644"; makedirs = true; validate = "true"; replace = false; follow = true; force = true;` + ownerArgs,
	`file /f: content_base64 = "YQ=="; allow_readable = true`,
	`file_block a: path = "/f"; content = "a"; after = "b"; create = true; validate = "true"`,
	`file_block a: path = "/f"; content = "a"; before = "b"; markers = false; mode = "0600"; allow_readable = true`,
	`file_line /f: line = "a"; after = "b"; create = true; validate = "true"`,
	`file_edit /f: replace = { pattern = "a", with = "b", count = 1 }; if_missing = "create"; validate = "true"; mode = "0600"; allow_readable = true;` + ownerArgs,
	`file_edit /f: line = { action = "ensure", content = "a", after = "b" }`,
	`file_edit /f: block = { begin = "a", end = "b", at = "end" }`,
	`file_edit /f: patch = { text = "a", options = ["-l"] }`,
	`file_edit /f: add = { texts = ["a"] }`,
	`file_edit /f: comment = { pattern = "a" }`,
	`file_edit /f: keys = { set = [{ key = "a", value = "b" }] }`,
	`file_edit /f: ini = { set = [{ section = "s", key = "a", value = "b" }] }`,
	`file /f: source = "plain"; checksum = local.sum; source_mode = true; create = false; makedirs = true; parent_mode = "0700"`,
	`directory /d: exclude_patterns = ["a"]; source_modes = "none"; replace = false; only = "files"; max_depth = 1; children_only = true;
		overrule = true; force = true; makedirs = true; parent_mode = "0700"`,
	`symlink /l: target = "a"; owner = "app"; owners_group = true; replace_directory = true; makedirs = true; parent_mode = "0700"`,
	`download /f: checksum_names = ["a"]; makedirs = true; parent_mode = "0700";` + sumsArgs,
	`archive /opt/a: extract = "new"; clean = "top"; one_directory = true; ignore = ["owners"]; owned_path = "/opt/a/b"; checksum_names = ["a"];` + sumsArgs,
	`file_line /f: line = "a"; before = "b"; match = "a"; mode = "0600"; allow_readable = true`,
	`file_replace /f: pattern = "(a)"; replacement = "$1"; count = 1; otherwise = "a"; otherwise_at = "start"; unsettled = true; validate = "true"`,
	`file_replace /f: pattern = "("; replacement = "$1"; literal = true; mode = "0600"; allow_readable = true`,
	`file_setting /f.json: set = { a = { b = 1, c = [1, { d = 2 }] } }; remove = ["e", ["a", "f"]]; create = true; validate = "true"`,
	`file_setting /f.ini: set = { a = { b = 1 } }; words = { a = { c = { add = ["d"], remove = ["e"] } } }`,
	`file_setting /f.env: set = { A = 1, "no name" = null, B = null }; remove = ["B"]`,
	`file_setting /f.env: remove = ["A"]; mode = "0600"; allow_readable = true`,
	`package_stream nodejs: stream = "20"`,
	`package_upgrade all: security_only = true; exclude = ["a*"]`,
	`package backport: target_release = "stable"; disable_excludes = "all"`,
	`selinux_boolean b: value = false; persist = false`,
	`selinux_context /srv: type = "a_t"; check_files = false`,
	`selinux_port 81: type = "a_t"`,
	`filesystem /dev/x: type = "ext4"; label = "a"; options = ["-q"]; force = true; overwrite_unknown = true`,
	`firewall a: input = "reject"; forward = "drop"; purge = true`,
	`firewall_rule a: port = [22, "80-90"]; protocol = ["tcp", "udp"]; from = ["::1", "10.0.0.0/8"]; to = ["10.0.0.1"]; action = "drop"; order = -1`,
	`firewall_rule a: chain = "forward"; interface = ["eth0"]; out_interface = ["veth*"]; comment = "b"`,
	`git /g: url = "/r"; ref = "main"; user = "app"; depth = 1; submodules = true; force = true; force_move = true; replace = true;
		 env = { A = "b" }; stall_timeout = "1m"`,
	`group g: gid = 1; system = true; members = ["a"]; add_members = ["b"]; remove_members = ["c"]`,
	`grow /: partition = true; filesystem = true`,
	`host_entry a: ip = ["192.0.2.1"]; aliases = ["b"]`,
	`hostname a`,
	`kernel_module a: options = { a = "b" }; persist = true`,
	`kernel_module a: ensure = "absent"; blacklist = true`,
	`known_host a: key = [local.a]; hashed = true`,
	`kubeadm_init a: ` + kubeadmText,
	`kubeadm_join a: server = "a.test:6443"; ca_cert_hash = ["sha256:${sha256("a")}"]; control_plane = true;` + kubeadmText,
	`kubeadm_upgrade a: version = "1.34.3"; phase = "node"; config = {}; drain = "true"; uncordon = "true"; kubeconfig = "/k"; patience = "1m"`,
	`kubelet_probe a: runtime_version = "1.0"; runtime_program = "x"; runtime_cgroup_driver = "systemd"; stops = ["a"];
		restarts = ["b"]; manage = true;` + kubeletText,
	`kubelet_runtime a: drain = "true"; uncordon = "true"; kubeconfig = "/k"; patience = "1m";` + kubeletText,
	`kubelet_runtime a: runtime = "containerd"; criproxy = {}; image_endpoint = "/run/i.sock"`,
	`locale C.UTF-8`,
	`mount /m: device = "/dev/x"; type = "ext4"; options = ["ro"]; dump = 1; pass = 2; persist = true; keep_fstab = true`,
	`package a: version = "1.*"; hold = true; recommends = false; start_units = true`,
	`partition_table /dev/x: table = "mbr"; sizes = [50, 50]; types = ["swap", "linux"]; force = true; overwrite_unknown = true`,
	`probe a: allow_failure = true;` + processArgs,
	`mysql_database a: character_set = "utf8mb4"; collation = "utf8mb4_bin"; force = true;` + mysqlArgs,
	`mysql_grant a: user = "a"; database = "a"; privileges = "ALL";` + mysqlArgs,
	`mysql_user a: password = "a"; plugin = "ed25519"; keep_password = true; unix_socket = true; locked = true; require_ssl = "ssl";
		max_connections = 1; force = true;` + mysqlArgs,
	`mysql_user a: password_hash = "*${sha1("a")}"; connection = { socket = "/s" }`,
	`mysql_user a: passwordless = true`,
	`postgres_database a: owner = "a"; encoding = "UTF8"; locale = "C"; lc_collate = "C"; lc_ctype = "C"; template = "t"; tablespace = "t";
		connection_limit = -1; force = true;` + postgresArgs,
	`postgres_extension a: database = "a"; schema = "a"; version = "1.0"; cascade = true; force = true;` + postgresArgs,
	`postgres_grant a: role = "a"; database = "a"; privileges = "ALL"; force = true;` + postgresArgs,
	`postgres_role a: password = "a"; password_encryption = "md5"; keep_password = true; login = true; keep_login = true; superuser = true; create_database = true;
		create_role = true; inherit = true; replication = true; bypass_rls = true; connection_limit = 1; valid_until = "2030-01-31";
		member_of = ["b"]; not_member_of = ["c"]; force = true;` + postgresArgs,
	`postgres_role a: password_hash = "md5${md5("a")}"; reassign_to = "b"`,
	`postgres_role a: remove_password = true`,
	`postgres_schema a: database = "a"; owner = "a"; keep_owner = true; force = true;` + postgresArgs,
	`postgres_tablespace a: location = "/a"; owner = "a"; options = { seq_page_cost = 1 };` + postgresArgs,
	`reboot a: if_required = true`,
	`rpm_repository r: url = "https://a.test"; description = "a"; enabled = true; options = { a = "b" };` + keyArgs + serverArgs,
	`rpm_repository r: mirrorlist = "https://a.test"; key_url = "https://a.test/key"`,
	`rpm_repository r: metalink = "https://a.test"; unsigned = true`,
	`service a: enabled = true; auto_enable = true; keep_mask = true; reload = true; restart = "manual"; settle = "1s";
		health = { http = "http://a.test", status = 200, insecure = true, tcp = "80", cri = "/run/a.sock", containerd = true, timeout = "1s" }`,
	`service a: health = { http = "http://a.test" }; validate = "true"`,
	`service a: health = { command = ["test", "a"] }`,
	`gem_package a: prereleases = true; dependencies = false; documentation = true; force = true;` + indexArgs,
	`npm_package a: version = "^1"; force = true;` + indexArgs,
	`npm_package a: directory = "/d"; package_json = true; development = true; index_url = "https://a.test"; token = "a secret"`,
	`pip_package a: venv = "/v"; version = "1"; extras = ["b"]; extra_index_urls = ["https://b.test"]; find_links = ["/w"]; no_index = true;
		trusted_hosts = ["a.test"]; prereleases = true; dependencies = false; break_system_packages = true; force = true;` + indexArgs,
	`python_venv /v: python = "python3"; user = "app"; system_site_packages = true; prompt = "a"; force = true`,
	`sudoers a: content = "a"`,
	`sudoers a: users = ["a"]; commands = ["ALL"]; run_as = ["ALL"]; nopasswd = true`,
	`sudoers a: groups = ["a"]; commands = "/bin/a"`,
	`swap /swap: size = "1G"; priority = 1; force = true; overwrite_unknown = true`,
	`symlink /l: target = "/t"; makedirs = true; force = true;` + ownerArgs,
	`sysctl a.b: value = 1; persist = true`,
	`systemd_unit a: content = "a"; mode = "0600"`,
	`systemd_unit a: sections = { Unit = { Description = "a" }, Service = { Environment = ["A=1", "B=2"] } }`,
	`timezone Etc/UTC`,
	`unit_probe a: mark = "b"`,
	`user a: uid = 1; group = "a"; groups = ["b"]; optional_groups = ["c"]; exclusive_groups = true; home = "/h"; create_home = true;
		remove_home = true; shell = "/bin/sh"; comment = "a"; system = true; password_hash = "*"; expire_password = true;
		expires = "never"; min_days = 1; max_days = 2; warn_days = 3; inactive_days = 4; locked = true;
		authorized_keys = [local.a]; exclusive_keys = true`,
	`user a: gid = 1; password = "a secret"; check_shell = false`,
	`wait a: port = "80"; url = "http://a.test"; status = 200; insecure = true; socket = "/s"; path = "/p"`,
	`wait a: port = "80"`,
}

func TestValidBlocksCoverEveryTypeAndArgument(t *testing.T) {
	l := newLoader(t)
	covered := map[string]bool{}
	for _, text := range validBlocks {
		b := parseBlock(text)
		covered[b.kind] = true
		for name := range b.args {
			covered[b.kind+"."+name] = true
		}
	}
	for _, kind := range l.types {
		if !covered[kind.Name] {
			t.Errorf("validBlocks has no %s", kind.Name)
		}
		for _, name := range l.mayBeLate(kind.Name) {
			if !covered[kind.Name+"."+name] {
				t.Errorf("no %s in validBlocks sets %s", kind.Name, name)
			}
		}
	}
}

func TestAValidBlockLoadsWhateverIsLate(t *testing.T) {
	l := newLoader(t)
	for _, text := range validBlocks {
		b := parseBlock(text)
		names := l.mayBeLate(b.kind)
		written := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return b.args[name] == "" })
		variants := []block{b, b.with(late, written...), b.with(late, names...)}
		for _, name := range names { // one that is not written may be late too, and turn out to be null
			variants = append(variants, b.with(late, name))
		}
		for _, name := range written {
			for _, value := range withEachItemLate(t, b.args[name]) {
				variants = append(variants, b.with(value, name))
			}
		}
		for _, variant := range variants {
			if _, problems := l.load(variant); problems != "" {
				t.Errorf("%sis refused:\n%s", variant, problems)
			}
		}
	}
}

// withEachItemLate returns a copy of an expression for each item of its lists and objects, at any depth.
func withEachItemLate(t *testing.T, text string) []string {
	t.Helper()
	expression, diags := hclsyntax.ParseExpression([]byte(text), "", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatalf("%s: %v", text, diags)
	}
	var items []hclsyntax.Expression
	_ = hclsyntax.VisitAll(expression, func(node hclsyntax.Node) hcl.Diagnostics {
		switch node := node.(type) {
		case *hclsyntax.TupleConsExpr:
			items = append(items, node.Exprs...)
		case *hclsyntax.ObjectConsExpr:
			for _, item := range node.Items {
				items = append(items, item.ValueExpr)
			}
		}
		return nil
	})
	var variants []string
	for _, item := range items {
		variants = append(variants, text[:item.Range().Start.Byte]+late+text[item.Range().End.Byte:])
	}
	return variants
}
