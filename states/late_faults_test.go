package states

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"trueup/internal/resource"
)

// fault is a block that is invalid because of the arguments before its "|". Any after it only complete the block.
type fault struct{ block, want string }

var faults = slices.Concat(ownFaults,
	faultsOf(serverFaults, "archive /a", "download /a", "apt_repository a", "rpm_repository a"),
	faultsOf(remoteFaults, "archive /a", "download /a"),
	faultsOf(signingFaults, "apt_repository a", "rpm_repository a"),
	faultsOf(kubeletFaults, "kubelet_probe a", "kubelet_runtime a"),
)

// faultsOf gives the faults of shared arguments to each type that has them.
func faultsOf(shared []fault, heads ...string) []fault {
	var all []fault
	for _, head := range heads {
		for _, f := range shared {
			all = append(all, fault{head + ": " + f.block, f.want})
		}
	}
	return all
}

var serverFaults = []fault{
	{`headers = { "a b" = "c", d = local.late }`, "not a valid header"},
	{`proxy = "a"`, "Invalid proxy"},
	{`ca = "a"`, "Invalid ca"},
	{`stall_timeout = "0s"`, "more than zero"},
}

var remoteFaults = []fault{
	{`url = null`, "Invalid url: it is required"},
	{`url = ["gopher://a", local.late]`, "Invalid url"},
	{`checksum = "a"`, "Invalid checksum"},
	{`checksum = "gopher://a"`, "Invalid checksum"},
	{`checksum = local.sum; skip_checksum = true`, "together with checksum"},
	{`checksum = local.sum; recheck = true`, "recheck needs"},
	{`checksum = null; skip_checksum = null | url = "https://a.test"`, "Invalid checksum: it is required"},
}

var signingFaults = []fault{
	{`name = "a/b"`, "name of a file"},
	{`key = "a"`, "Invalid key"},
	{`key_url = "gopher://a"`, "Invalid key_url"},
	{`key_url = "https://a.test"; unsigned = true`, "together with key_url"},
	{`fingerprint = ["abcd", local.late]`, "short key id"},
	{`fingerprint = file("fingerprint"); key = null; key_url = null`, "needs key"},
	{`key = file("key"); fingerprint = "0000000000000000000000000000000000000000"`, "its fingerprint is"},
	{`options = { "a b" = "c", d = local.late }`, "option's name"},
	{`options = { a = "b\n" }`, "cannot hold"},
}

var kubeletFaults = []fault{
	{`sandbox_image = "a b" | runtime = "containerd"`, "Invalid sandbox_image"},
	{`cni_bin_dir = "\n" | runtime = "containerd"`, "Invalid cni_bin_dir"},
	{`cni_conf_dir = "\n" | runtime = "containerd"`, "Invalid cni_conf_dir"},
	{`socket = "a" | runtime = "containerd"`, "Invalid socket"},
	{`image_endpoint = "a" | runtime = "containerd"`, "path of a socket"},
	{`criproxy = { socket = "a", unit = local.late } | runtime = "containerd"`, "path of a socket"},
	{`runtime = "dockershim"; socket = null; criproxy = {}`, "in front of the built-in"},
	{`runtime = "dockershim"; socket = null; image_endpoint = "/a"`, "pulls images itself"},
	{`node_name = "A" | runtime = "containerd"`, "node's name"},
	{`runtime_class = { name = "a" } | runtime = "containerd"`, "a name and a handler"},
	{`runtime_class = { name = "A", handler = local.late } | runtime = "containerd"`, "a name and a handler"},
	{`node_labels = { a = "b c" } | runtime = "containerd"`, "not a valid label"},
	{`node_labels = { a = "b" }; remove_labels = ["a"] | runtime = "containerd"`, "Invalid remove_labels"},
	{`extra_args = ["a", local.late] | runtime = "containerd"`, "not one flag"},
	{`unit = "a b" | runtime = "containerd"`, "Invalid unit"},
}

var ownFaults = []fault{
	{`alternative a/b: path = "/a"`, "name of a file"},
	{`alternative a: path = "/a\n"`, "Invalid path"},
	{`alternative a: path = "/a"; link = "/a\n"`, "Invalid link"},
	{`apt_repository a: url = null`, "Invalid url: it is required"},
	{`apt_repository a: url = "https://a.test main"`, "one URL"},
	{`apt_repository a: suites = ["./", local.late]; components = "main"`, "flat repository"},
	{`apt_repository a: suites = "a b"`, "Invalid suites"},
	{`apt_repository a: components = "a b"`, "Invalid components"},
	{`apt_repository a: architectures = "a b"`, "Invalid architectures"},
	{`archive /a: include = ["[", local.late]`, "valid glob"},
	{`archive /a: source = "plain"; checksum = "https://a.test"`, "cannot be a URL"},
	{`archive /a: source = "plain"; url = "https://a.test"`, "together with url"},
	{`authorized_key a: user = "a"; key = ["a", local.late]`, "not a public key"},
	{`authorized_key a: user = "a"; key = []`, "no key"},
	{`authorized_key a: user = "1" | key = local.a`, "Invalid user"},
	{`ca_certificate a/b: | content = file("ca.pem")`, "name of a file"},
	{`ca_certificate a: content = null`, "it is required"},
	{`ca_certificate a: content = "a"`, "no certificate"},
	{`ca_certificate a: source = "plain"`, "no certificate"},
	{`ca_certificate a: content = "a"; source = "ca.pem"`, "together with content"},
	{`command a: warn_on = "(" | run = "a"`, "Invalid warn_on"},
	{`command a: changed_on = "(" | run = "a"`, "Invalid changed_on"},
	{`command a: env = { "a=" = "b", c = local.late } | run = "a"`, "Invalid env"},
	{`cron a.b`, "name of a file"},
	{`cron a: user = "1"`, "Invalid user"},
	{`cron a: schedule = null`, "Invalid schedule: it is required"},
	{`cron a: command = null | schedule = "@daily"`, "Invalid command: it is required"},
	{`cron a: schedule = "every night"`, "five fields"},
	{`cron a: command = "a\nb"`, "cannot hold"},
	{`cron a: command = "date +\\%F"`, "would alter"},
	{`cron a: env = { "a b" = local.late }`, "variable's name"},
	{`cron a: env = { "a b" = "c" }`, "variable's name"},
	{`cron a: env = { a = "\n" }`, "Invalid env"},
	{`debconf a/b: value = null`, "it is required"},
	{`debconf a/b: value = " a"`, "would lose"},
	{`debconf a/b: value = ["a\nb", local.late]`, "cannot hold"},
	{`debconf a/b: type = "boolean"; value = ["maybe", local.late]`, "true or false"},
	{`debconf a#b: | value = "a"`, "Invalid name"},
	{`debconf a/b: package = "-" | value = "a"`, "Invalid package"},
	{`directory /d: exclude = ["[", local.late]`, "valid glob"},
	{`directory /etc: ensure = "absent"`, "wreck"},
	{`directory /: purge = true`, "wreck"},
	{`directory /d: template_vars = {}`, "needs a source"},
	{`directory /d: file_mode = "0644"; recursive = null`, "do nothing"},
	{`directory /d: source = "plain"`, "not a directory"},
	{`directory /d: source = "faulty"; template_vars = {}; exclude = null`, "missing"},
	{`file /f: content = "a"; content_base64 = "YQ=="`, "together with content"},
	{`file /f: source = "tree"`, "is a directory"},
	{`file /f: content_base64 = "?"`, "Invalid content_base64"},
	{`file_block /f: content = null`, "it is required"},
	{`file_block /f: content = "a"; begin = "a"`, "own markers"},
	{`file_block /f: content = null; markers = false; ensure = "absent"`, "without markers"},
	{`file_block /f: begin = "a"; end = "a"`, "must differ"},
	{`file_block /f: comment = "\n"`, "Invalid comment"},
	{`file_block /f: after = "("`, "Invalid after"},
	{`file_block /f: before = "("`, "Invalid before"},
	{`file_block /f: after = "a"; before = "b"`, "together with after"},
	{`file_line /f: line = null`, "there is a match"},
	{`file_line /f: line = null; match = "a"`, "it is required"},
	{`file_line /f: line = "a\nb"`, "use file_block"},
	{`file_line /f: match = "("`, "Invalid match"},
	{`file_line /f: after = "(" | line = "a"`, "Invalid after"},
	{`file_line /f: before = "(" | line = "a"`, "Invalid before"},
	{`file_line /f: after = "a"; before = "b" | line = "a"`, "together with after"},
	{`file_replace /f: pattern = "" | replacement = "a"`, "cannot be empty"},
	{`file_replace /f: pattern = "("; literal = null | replacement = "a"`, "Invalid pattern"},
	{`file_replace /f: pattern = "a"; replacement = "$1"; literal = null`, "names a group"},
	{`file_setting /f: | set = { a = 1 }`, "Invalid format"},
	{`file_setting /f.json: set = null; remove = null; words = null`, "set, remove or words"},
	{`file_setting /f.env: words = { A = { add = ["a b", local.late] } }`, "an item of its own"},
	{`package_stream a: stream = "a b"`, "only letters"},
	{`package_upgrade a: exclude = ["[", local.late]`, "not a valid glob"},
	{`selinux_boolean -a`, "name of the policy's"},
	{`selinux_context /srv/*: type = "a_t"`, "regular expression for absolute paths"},
	{`selinux_port 0: type = "a_t"`, "from 1 to 65535"},
	{`file_setting /f.json: set = { a = 1, b = local.late }; remove = ["a", local.late]`, "both set and removed"},
	{`file_setting /f.json: remove = [[], local.late]`, "dotted path"},
	{`file_setting /f.env: set = { "a b" = 1, c = local.late }`, "only letters"},
	{`file_setting /f.env: remove = ["a b"]`, "only letters"},
	{`file_setting /f.ini: set = { a = [local.late] }`, "join a list"},
	{`filesystem /dev/x: type = "swap"`, "swap block"},
	{`filesystem /dev/x: type = "a b"`, "type of file system"},
	{`filesystem /dev/x: type = "vfat"; label = "a long label"`, "at most 11"},
	{`filesystem /dev/x: label = "\n" | type = "ext4"`, "Invalid label"},
	{`git /g`, "it is required"},
	{`git /g: url = "https://a:b@a.test"`, "password"},
	{`git /g: url = "-a"`, "must be a URL"},
	{`git /g: url = "/a\n"`, "cannot hold"},
	{`git /g: url = "/a"; ref = "a b"`, "Invalid ref"},
	{`group 1`, "Invalid name"},
	{`group a: members = ["1", local.late]`, "not a valid name"},
	{`group a: add_members = ["1"]`, "not a valid name"},
	{`host_entry a: ip = null`, "it is required"},
	{`host_entry a: ip = ["a", local.late]`, "not an IP address"},
	{`host_entry a#b`, "Invalid name"},
	{`host_entry a: aliases = ["a b", local.late]`, "Invalid aliases"},
	{`hostname a_b`, "Invalid name"},
	{`kernel_module a/b`, "name of a file"},
	{`kernel_module a: options = { "a b" = "c" }`, "parameter's name"},
	{`kernel_module a: options = { a = "\n" }`, "cannot hold"},
	{`kernel_module a: blacklist = true`, "Invalid blacklist"},
	{`known_host a: key = null`, "it is required"},
	{`known_host a: key = ["a", local.late]`, "not a public key"},
	{`known_host a,b`, "Invalid name"},
	{`kubelet_runtime a: patience = "0s" | runtime = "containerd"`, "more than zero"},
	{`locale en`, "Invalid name"},
	{`mount /m: device = null`, "it is required"},
	{`mount /m: device = "-a"`, "start with -"},
	{`mount /m: device = "a\n"`, "cannot hold"},
	{`mount /m: type = "swap"`, "swap block"},
	{`mount /m: type = "a b"`, "Invalid type"},
	{`mount /m: options = ["\n", local.late]`, "Invalid options"},
	{`package -a`, "Invalid name"},
	{`package a: names = ["-a"]`, "Invalid names"},
	{`package a: version = ">="`, "Invalid version"},
	{`package a: source = "plain"; names = ["a"]`, "together with source"},
	{`package a: source = "plain"; version = "1"`, "together with source"},
	{`package a: ensure = "latest"; source = "plain"`, "together with ensure"},
	{`package a: ensure = "latest"; hold = true`, "together with ensure"},
	{`partition_table /dev/x: sizes = [60, 60]`, "at most 100"},
	{`partition_table /dev/x: table = "mbr"; sizes = [1, 1, 1, 1, 1]`, "at most 4"},
	{`partition_table /dev/x: types = ["a b", local.late]`, "one word"},
	{`probe a: env = { "a=" = "b" } | run = "a"`, "Invalid env"},
	{`rpm_repository a: url = null; mirrorlist = null; metalink = null`, "it is required"},
	{`rpm_repository a: url = "a b"`, "Invalid url"},
	{`rpm_repository a: mirrorlist = "a b"`, "Invalid mirrorlist"},
	{`rpm_repository a: metalink = "a b"`, "Invalid metalink"},
	{`rpm_repository a: description = "\n"`, "Invalid description"},
	{`service a/b`, "Invalid name"},
	{`service a@`, "template"},
	{`service a: ensure = "masked"; enabled = true`, "cannot be enabled"},
	{`service a: health = {}`, "needs one of"},
	{`service a: health = { cri = "a", http = local.late }`, "path of a socket"},
	{`service a: health = { timeout = "0s", http = local.late }`, "more than zero"},
	{`service a: health = { http = "a", timeout = local.late }`, "must be a URL"},
	{`service a: health = { tcp = "a", http = local.late }`, "must be a port"},
	{`postgres_database a: owner = format("%064d", 1)`, "at most 63 bytes"},
	{`postgres_database a: connection_limit = -2`, "-1 for no limit"},
	{`postgres_database a: connection = { port = 65536, password = local.late }`, "from 1 to 65535"},
	{`postgres_extension a: database = ""`, "cannot be empty"},
	{`postgres_grant a: role = "a"; database = "a"; privileges = "SELECT"`, "no privilege of such an object"},
	{`postgres_grant a: role = "a"; database = "a"; privileges = []`, "cannot be empty"},
	{`postgres_grant a: role = "a"; privileges = "ALL"`, "Invalid database"},
	{`postgres_grant a: role = "a"; database = "a"; privileges = "ALL"; on = "table"`, "one of objects, all and created_by"},
	{`postgres_grant a: role = "a"; database = "a"; privileges = "ALL"; all = true`, "does not go with"},
	{`postgres_grant a: role = "PUBLIC"; database = "a"; privileges = "ALL"; grant_option = true`, "not to PUBLIC"},
	{`postgres_role pg_a`, "reserves"},
	{`postgres_role a: password = ""`, "cannot be empty"},
	{`postgres_role a: password_hash = "no hash"`, "must be a verifier"},
	{`postgres_role a: password = "a secret"; remove_password = true`, "together with password"},
	{`postgres_role a: member_of = ["b", local.late]; not_member_of = ["b"]`, "in member_of too"},
	{`postgres_role a: valid_until = "soon"`, "Invalid valid_until"},
	{`postgres_schema pg_a: database = "a"`, "reserves"},
	{`postgres_tablespace a: location = "a"`, "absolute path"},
	{`postgres_tablespace a: options = { "a b" = local.late } | location = "/a"`, "not the name of a setting"},
	{`gem_package a: names = ["--local"]`, "not the name of a package"},
	{`gem_package a: version = "^1"`, "not a version"},
	{`npm_package a: names = ["../a"]`, "not the name of a package"},
	{`npm_package a: version = "file:/a"`, "not a version"},
	{`npm_package a: package_json = true`, "needs a directory"},
	{`npm_package a: token = "a secret"; index_url = null`, "needs an index_url"},
	{`pip_package a: names = ["--pre"]`, "not the name of a package"},
	{`pip_package a: version = "1 2"`, "not a version"},
	{`pip_package a: names = ["a==1"]; version = "1"`, "has a version already"},
	{`pip_package a: extras = ["a]", local.late]`, "not the name of an extra"},
	{`pip_package a: url = "https://a:b@a.test/a.whl"`, "process list"},
	{`pip_package a: index_url = "a.test"`, "Invalid index_url"},
	{`pip_package a: username = "a"; index_url = null`, "needs an index_url"},
	{`pip_package a: find_links = ["wheels", local.late]`, "absolute path"},
	{`pip_package a: editable = true`, "needs a source"},
	{`pip_package a: venv = "/v"; python = "python3"`, "together with venv"},
	{`python_venv /usr`, "directory of the system"},
	{`python_venv /v: python = "-c"`, "name of a program"},
	{`sudoers a.b`, "name of a file"},
	{`sudoers a: content = "a"; users = "a"`, "together with content"},
	{`sudoers a: commands = "ALL"; users = null; groups = null`, "Invalid users: it is required"},
	{`sudoers a: users = "a"; commands = null`, "Invalid commands: it is required"},
	{`sudoers a: users = "a"; run_as = [] | commands = "ALL"`, "Invalid run_as: it is required"},
	{`sudoers a: users = ["ALL", local.late]`, "would not take"},
	{`sudoers a: groups = "1"`, "not a valid name"},
	{`sudoers a: commands = ["a", local.late]`, "must start with"},
	{`sudoers a: commands = "/a ^b"`, "cannot hold"},
	{`swap all`, "Invalid ensure"},
	{`swap a`, "Invalid device"},
	{`swap /dev/x: size = "1G"`, "Invalid size"},
	{`symlink /l: target = null`, "needs a target"},
	{`sysctl a`, "Invalid name"},
	{`sysctl a.b: value = null`, "it is required"},
	{`sysctl a.b: value = true`, "write 1 or 0"},
	{`sysctl a.b: value = " 1"`, "would be lost"},
	{`sysctl a.b: value = "1\n2"`, "cannot hold"},
	{`systemd_unit a/b`, "Invalid name"},
	{`systemd_unit a: drop_in = "a/b"`, "Invalid drop_in"},
	{`systemd_unit a: content = null; sections = null`, "it is required"},
	{`systemd_unit a: content = "a"; sections = { Unit = local.late }`, "together with content"},
	{`systemd_unit a: sections = { Unit = "a", Service = local.late }`, "section's name"},
	{`systemd_unit a: sections = { Unit = { "a b" = local.late } }`, "setting's name"},
	{`systemd_unit a: sections = { Unit = { A = ["a\n", local.late] } }`, "cannot hold a newline"},
	{`timezone utc`, "Invalid name"},
	{`user 1`, "Invalid name"},
	{`user a: group = "a"; gid = 1`, "together with group"},
	{`user a: groups = ["1", local.late]`, "Invalid groups"},
	{`user a: comment = "a:b"`, "a colon"},
	{`user a: password_hash = "no hash"`, "must be a hash"},
	{`user a: password_hash = "$6$hash"; password = "a secret"`, "together with password"},
	{`user a: shell = "sh"`, "Invalid shell"},
	{`user a: exclusive_keys = true; authorized_keys = null`, "needs authorized_keys"},
	{`user a: expires = "soon"`, "Invalid expires"},
	{`user a: authorized_keys = ["a", local.late]`, "not a public key"},
	{`wait a: port = null; url = null; socket = null; path = null`, "needs one of"},
	{`wait a: port = "a"`, "Invalid port"},
	{`container_image A/B`, "not the name of an image"},
	{`containerd_config a: settings = "a ="`, "Invalid settings"},
	{`containerd_preflight a: override = "a ="`, "Invalid override"},
	{`containerd_registries a: mirrors = [{ registry = "a/b", url = local.late }]`, "not a host"},
	{`containerd_registries a: mirrors = [{ registry = "a", url = "a.test" }]`, "must have a host"},
	{`containerd_registries a: mirrors = [{ registry = "a", url = "https://a", capabilities = ["get"] }]`, "capabilities are"},
	{`kubeadm_init a: token = "a"`, "Invalid token"},
	{`kubeadm_init a: config = { kind = "JoinConfiguration" }`, "would ignore a JoinConfiguration"},
	{`kubeadm_join a: certificate_key = "a"`, "Invalid certificate_key"},
	{`kubeadm_join a: server = "https://a.test:6443"`, "Invalid server"},
	{`kubeadm_join a: ca_cert_hash = ["a", local.late]`, "Invalid ca_cert_hash"},
	{`kubeadm_upgrade a: version = "1.34"`, "one release"},
	{`wait a: url = "a"`, "Invalid url"},
}

func TestALiteralFaultIsReportedWhateverElseIsLate(t *testing.T) {
	l := newLoader(t)
	for _, f := range faults {
		cause, _, _ := strings.Cut(f.block, "|")
		literal := slices.Collect(maps.Keys(parseBlock(cause).args))
		b := parseBlock(strings.Replace(f.block, "|", ";", 1))
		others := slices.DeleteFunc(l.mayBeLate(b.kind), func(name string) bool { return slices.Contains(literal, name) })
		variants := []block{b, b.with(late, others...)}
		for _, name := range others {
			variants = append(variants, b.with(late, name))
		}
		for _, variant := range variants {
			if _, problems := l.load(variant); !strings.Contains(problems, f.want) {
				t.Errorf("%sshould be refused with %q, but gives:\n%s", variant, f.want, problems)
				break
			}
		}
	}
}

func TestFaultsCoverEveryTypeThatValidates(t *testing.T) {
	for _, kind := range Types() {
		_, validates := kind.New().Resource().(resource.Validator)
		if validates && !slices.ContainsFunc(faults, func(f fault) bool { return parseBlock(f.block).kind == kind.Name }) {
			t.Errorf("faults has no %s", kind.Name)
		}
	}
}
