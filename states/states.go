// Package states holds the resource types, a file each. A type's struct is its schema, and the
// comments on it are its reference: the first paragraph of the struct's is its summary, and an
// indented block is its example.
package states

import (
	"trueup/internal/resource"
)

// Types lists every resource type.
func Types() []*resource.Type {
	return []*resource.Type{
		resource.Define[acl]("acl"),
		resource.Define[alternative]("alternative"),
		resource.Define[aptRepository]("apt_repository"),
		resource.Define[archive]("archive"),
		resource.Define[assert]("assert"),
		resource.Define[authorizedKey]("authorized_key"),
		resource.Define[caCertificate]("ca_certificate"),
		resource.Define[certificate]("certificate"),
		resource.Define[command]("command"),
		resource.Define[containerImage]("container_image"),
		resource.Define[containerdConfig]("containerd_config"),
		resource.Define[containerdPreflight]("containerd_preflight"),
		resource.Define[containerdProbe]("containerd_probe"),
		resource.Define[containerdRegistries]("containerd_registries"),
		resource.Define[cron]("cron"),
		resource.Define[debconf]("debconf"),
		resource.Define[directory]("directory"),
		resource.Define[download]("download"),
		resource.Define[file]("file"),
		resource.Define[fileBlock]("file_block"),
		resource.Define[fileEdit]("file_edit"),
		resource.Define[fileLine]("file_line"),
		resource.Define[fileReplace]("file_replace"),
		resource.Define[fileSetting]("file_setting"),
		resource.Define[filesystem]("filesystem"),
		resource.Define[firewall]("firewall"),
		resource.Define[firewallRule]("firewall_rule"),
		resource.Define[gemPackage]("gem_package"),
		resource.Define[git]("git"),
		resource.Define[group]("group"),
		resource.Define[grow]("grow"),
		resource.Define[hostEntry]("host_entry"),
		resource.Define[hostname]("hostname"),
		resource.Define[kernelModule]("kernel_module"),
		resource.Define[knownHost]("known_host"),
		resource.Define[kubeadmInit]("kubeadm_init"),
		resource.Define[kubeadmJoin]("kubeadm_join"),
		resource.Define[kubeadmUpgrade]("kubeadm_upgrade"),
		resource.Define[kubeletProbe]("kubelet_probe"),
		resource.Define[kubeletRuntime]("kubelet_runtime"),
		resource.Define[locale]("locale"),
		resource.Define[mount]("mount"),
		resource.Define[mysqlDatabase]("mysql_database"),
		resource.Define[mysqlGrant]("mysql_grant"),
		resource.Define[mysqlUser]("mysql_user"),
		resource.Define[npmPackage]("npm_package"),
		resource.Define[pkg]("package"),
		resource.Define[packageStream]("package_stream"),
		resource.Define[packageUpgrade]("package_upgrade"),
		resource.Define[partitionTable]("partition_table"),
		resource.Define[pipPackage]("pip_package"),
		resource.Define[postgresDatabase]("postgres_database"),
		resource.Define[postgresExtension]("postgres_extension"),
		resource.Define[postgresGrant]("postgres_grant"),
		resource.Define[postgresRole]("postgres_role"),
		resource.Define[postgresSchema]("postgres_schema"),
		resource.Define[postgresTablespace]("postgres_tablespace"),
		resource.Define[probe]("probe"),
		resource.Define[pythonVenv]("python_venv"),
		resource.Define[reboot]("reboot"),
		resource.Define[rpmRepository]("rpm_repository"),
		resource.Define[selinuxBoolean]("selinux_boolean"),
		resource.Define[selinuxContext]("selinux_context"),
		resource.Define[selinuxPort]("selinux_port"),
		resource.Define[service]("service"),
		resource.Define[sudoers]("sudoers"),
		resource.Define[swap]("swap"),
		resource.Define[symlink]("symlink"),
		resource.Define[sysctl]("sysctl"),
		resource.Define[systemdUnit]("systemd_unit"),
		resource.Define[timezone]("timezone"),
		resource.Define[unitProbe]("unit_probe"),
		resource.Define[user]("user"),
		resource.Define[wait]("wait"),
	}
}

// The values of `ensure` that most types share.
const (
	present = "present"
	absent  = "absent"
)

func presentIf(wanted bool) string {
	if wanted {
		return present
	}
	return absent
}
