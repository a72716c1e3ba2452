//go:build nodes

package nodes

import (
	"cmp"
	"os"
	"slices"

	"trueup/test/internal/lab"
)

// noSSHYet keeps a host's sshd down until it has an address and a key of its own.
const noSSHYet = "systemctl disable ssh; rm /etc/ssh/ssh_host_*\n"

// images are the kinds of machine that a script can ask for.
func images() map[string]lab.Image {
	base := []string{"systemd", "systemd-sysv", "procps"}
	selinux := lab.Image{
		Suite:     "bookworm",
		Installed: slices.Concat(base, []string{"dbus", "selinux-policy-default", "policycoreutils-python-utils", "netbase", "openssh-client", "curl"}),
		Available: []string{"openssh-server", "sudo", "nginx", "busybox"},
		// The policy keeps journald from opening its own files, and units would wait for it.
		Last: `echo Storage=none >> /etc/systemd/journald.conf
echo 0123456789abcdef0123456789abcdef > /etc/machine-id
setfiles -F -e /proc -e /sys -e /dev /etc/selinux/default/contexts/files/file_contexts /`,
	}
	return map[string]lab.Image{
		"debian": {
			Suite:     cmp.Or(os.Getenv("TRUEUP_LAB_SUITE"), "bookworm"),
			Installed: append(base, "dbus", "sudo", "curl", "acl", "attr", "libcap2-bin", "strace", "git", "ca-certificates", "openssl", "openssh-client", "xz-utils", "bzip2", "zstd", "zip", "jq"),
			Available: []string{
				"nginx", "postgresql", "hello", "tree", "openssh-server", "cron", "locales", "tzdata", "busybox", "gpg", "gpg-agent",
				"nftables", "iproute2", "socat", "ufw", "python3-venv", "python3-psycopg2",
			},
		},
		"vm":            {Suite: "bookworm", Installed: append(base, "dbus", "fdisk", "xfsprogs", "btrfs-progs"), Available: []string{"openssh-server", "sudo", "containerd", "busybox-static"}},
		"vm-builder":    {Suite: "bookworm", Installed: append(base, "dbus", "openssh-server", "sudo"), Available: []string{"nginx"}},
		"vm-kubernetes": {Suite: "bookworm", Installed: append(base, "dbus", "docker.io", "apparmor", "iproute2", "containernetworking-plugins", "busybox-static")},
		"kubernetes":    {Suite: "bookworm", Installed: append(base, "dbus", "containerd", "etcd-server", "openssl", "strace", "openssh-client", "git", "curl"), Available: []string{"docker.io"}},
		// A machine that is to become a node, and one with a registry and all that a control plane takes.
		"vm-bare": {
			Suite: "bookworm", Installed: append(base, "dbus", "iproute2"),
			Available: []string{"conntrack", "iptables", "containernetworking-plugins", "containerd"},
		},
		"registry": {
			Suite:     "bookworm",
			Installed: append(base, "dbus", "containerd", "docker-registry", "apache2-utils", "busybox-static", "curl", "etcd-server", "gpg", "gpg-agent", "iproute2", "openssl"),
			Available: []string{"conntrack", "iptables"},
			Finish:    "systemctl disable docker-registry etcd",
		},
		// The hosts of a fleet. The second user's login shell is not POSIX.
		"sshd":           {Suite: "bookworm", Installed: append(base, "dbus", "openssh-server", "sudo", "tcsh"), Available: []string{"nginx", "git", "ca-certificates", "fdisk", "nftables", "ufw", "iproute2", "ifupdown", "sudo", "tcsh"}, Finish: noSSHYet},
		"containerd-1.6": {Suite: "bookworm", Installed: append(base, "dbus"), Available: []string{"containerd", "busybox-static"}},
		"containerd-1.7": {Suite: "trixie", Installed: append(base, "dbus"), Available: []string{"containerd", "busybox-static"}},
		"cloud-init": {
			Suite: "trixie", Installed: append(base, "dbus", "cloud-init", "netplan.io", "network-manager", "openssh-server", "sudo", "tzdata", "openssl"), Available: []string{"hello"},
			// cloud-init runs only when a script starts it, and contacts no metadata service.
			Finish: "echo 'datasource_list: [NoCloud]' > /etc/cloud/cloud.cfg.d/99.cfg; touch /etc/cloud/cloud-init.disabled; systemctl disable NetworkManager ssh",
		},
		"ifupdown": {Suite: "bookworm", Installed: append(base, "dbus", "ifupdown", "isc-dhcp-client", "busybox")},
		// A cloud image with all three ways to set up a network, of which a test keeps one.
		// Under ifupdown, cloud-init sets no route without net-tools.
		"vm-cloud-init": {
			Suite: "trixie",
			Installed: append(base, "dbus", "cloud-init", "netplan.io", "network-manager", "ifupdown", "iproute2", "fdisk", "openssh-server", "sudo",
				"tzdata", "net-tools"),
			Finish: "echo 'datasource_list: [NoCloud]' > /etc/cloud/cloud.cfg.d/99.cfg",
		},
		// Programs that judge an edit of their own stock files.
		"readers": {
			Suite: "bookworm",
			Installed: append(base, "dbus", "openssh-server", "postgresql", "mariadb-server", "php-cli", "samba-common-bin", "fail2ban",
				"python3-yaml", "grub2-common", "cloud-init"),
			Finish: "touch /etc/cloud/cloud-init.disabled; systemctl disable ssh postgresql mariadb fail2ban",
		},
		// The package managers of Python, Node.js and Ruby.
		"languages":  {Suite: "bookworm", Installed: append(base, "dbus", "python3-venv", "python3-pip", "npm", "ruby", "git", "strace")},
		"selinux":    selinux,
		"vm-selinux": selinux,
		// The next releases of dnf, rpm, shadow and sudo. Its systemd needs cgroup v2, which not every builder has.
		"unstable": {
			Suite: "sid", NoInit: true,
			Installed: append(base, "dnf5", "rpm", "createrepo-c", "passwd", "sudo-rs", "busybox"),
			Finish:    "mkdir -p /etc/yum.repos.d /etc/dnf/vars; echo 9 > /etc/dnf/vars/releasever",
		},
		// Debian's builds of the other package managers, on a system that says it is not Debian.
		"rpm": {
			Suite:     "bookworm",
			Installed: append(base, "dnf", "dnf-plugins-core", "rpm", "createrepo-c", "gpg", "gpg-agent"),
			Finish: `
printf 'ID=rocky\nID_LIKE="rhel fedora"\nVERSION_ID=9\n' > /usr/lib/os-release
printf '[main]\nenabled=0\n' > /etc/dnf/plugins/local.conf
echo 9 > /etc/dnf/vars/releasever
mkdir -p /etc/yum.repos.d
`,
		},
		// Each script on this machine writes the os-release of SUSE or of Arch.
		"suse-or-arch": {
			Suite:     "bookworm",
			Installed: append(base, "zypper", "rpm", "createrepo-c", "gpg", "gpg-agent", "pacman-package-manager", "makepkg", "libarchive-tools"),
			Finish:    "mkdir -p /var/lib/rpm; ln -sf /proc/self/mounts /etc/mtab",
		},
	}
}
