package bake

import (
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

// newUsers names the account that stands for those a clone may get. No real one has a space in its name.
const newUsers = "new users"

var skeletonSetting = lazy.Regexp(`(?m)^\s*SKEL=["']?(/[^\s"']+)`)

// readNewUsers finds the keys that wait for an account: in the skeletons of homes, in homes that are
// nobody's, and in files where sshd would look for a user who does not exist yet.
func readNewUsers(h *host.Reader, patterns []string, users []*host.User) *account {
	homes, _ := filepath.Glob("/home/*") // the pattern is ours
	homes = append(homes, "/etc/skel", "/usr/etc/skel")
	for _, match := range skeletonSetting().FindAllStringSubmatch(readSmall("/etc/default/useradd")+"\n"+readSmall("/etc/adduser.conf"), -1) {
		homes = append(homes, filepath.Clean(match[1]))
	}
	slices.Sort(homes)
	var taken []string
	for _, user := range users {
		homes = slices.DeleteFunc(homes, func(home string) bool { return home == filepath.Clean(user.Home) })
		for _, pattern := range patterns {
			path, _ := keyFileOf(user, pattern)
			taken = append(taken, path)
		}
	}
	a := &account{User: &host.User{Name: newUsers}, hash: "*", homes: slices.Compact(homes), lists: map[string]string{}, identities: map[string]string{}}
	for _, home := range a.homes {
		a.readSSHDir(h, home)
		for _, pattern := range patterns {
			anyones, _ := keyFileOf(&host.User{Name: "*", Home: home}, strings.ReplaceAll(pattern, "%U", "[0-9]*"))
			paths, _ := filepath.Glob(anyones) // a bad pattern finds nothing
			for _, path := range paths {
				if !slices.Contains(taken, path) && !strings.HasPrefix(path, "/etc/ssh/ssh_") {
					taken = append(taken, path)
					a.read(h, path, a.lists)
				}
			}
		}
	}
	return a
}
