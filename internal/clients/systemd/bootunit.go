package systemd

// BootUnitPaths returns where one of trueup's own units goes, and the link that has it start at boot.
func BootUnitPaths(name string) (file, link string) {
	return "/etc/systemd/system/" + name, "/etc/systemd/system/multi-user.target.wants/" + name
}
