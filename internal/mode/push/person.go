package push

import (
	"cmp"
	"os"
	"os/user"
)

// whoAsks returns user@workstation.
func whoAsks() string {
	name := os.Getenv("USER")
	if me, err := user.Current(); err == nil {
		name = me.Username
	}
	if os.Geteuid() == 0 {
		name = cmp.Or(os.Getenv("SUDO_USER"), name)
	}
	workstation, _ := os.Hostname() // the name alone says something
	return name + "@" + workstation
}
