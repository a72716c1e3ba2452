package states

import (
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/clients/pkgmgr"
	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// declaredPackages gathers, once for the run, what all the states say of packages and units.
func declaredPackages(h *host.Reader, declared resource.Declared) pkgmgr.Declared {
	return *host.Shared(h, "", func() *pkgmgr.Declared {
		d := &pkgmgr.Declared{Present: map[string]string{}, Absent: map[string]string{}, Sources: map[string]string{}, Pins: map[string]string{}}
		d.WhyNeeded = packageNeeds{host: h, declared: declared}.why
		for thing, address := range declared.Needed(packageIn) {
			d.Sources[thing.Name] = address
		}
		for thing := range declared.Needed(pinOf) {
			d.Pins[thing.Name] = thing.Path
		}
		for thing, claimant := range declared.All(resource.Package) {
			if claimant.Removal {
				d.Absent[thing.Name] = claimant.Address
			} else {
				d.Present[thing.Name] = claimant.Address
			}
		}
		for thing := range declared.All(resource.Unit) {
			d.Units = append(d.Units, thing.Name)
		}
		return d
	})
}

// packageNeeds knows which packages must not be removed as a side effect of a change to another.
type packageNeeds struct {
	host     *host.Reader
	declared resource.Declared
	// pruning is nil unless the packages are to be pruned.
	pruning resource.Pruning
}

// waysIn are the programs without which nobody could get to the machine to mend it.
var waysIn = []string{"sshd", "dropbear", "sudo", "sudo-rs", "doas"}

// why says why a package with these files must stay, as a clause that follows its name, or returns "".
func (n packageNeeds) why(name string, files []string) (string, error) {
	for thing, address := range n.declared.Needed(resource.Package) {
		if thing.Name == name {
			return "which " + address + " needs", nil
		}
	}
	held := map[string]bool{}
	var programs []string
	for _, file := range files {
		held[withoutUsr(file)] = true
		if dir := filepath.Base(filepath.Dir(file)); dir == "bin" || dir == "sbin" {
			programs = append(programs, filepath.Base(file))
		}
	}
	if path, address := n.neededAmong(held); address != "" {
		return "whose " + path + " is needed by " + address, nil
	}
	if program := firstAmong(programs, waysIn); program != "" {
		return "which has " + program, nil
	}
	isHeld := func(shell string) bool {
		return slices.ContainsFunc(append(linksTowards(n.host, shell), shell), func(path string) bool { return held[withoutUsr(path)] })
	}
	// A user who is declared with another shell still has this one until their turn.
	users, err := n.host.LocalUsers(func(u *host.User) bool {
		block, isDeclared := n.declared.Claimant(resource.User.Named(u.Name))
		if n.pruning != nil {
			account, _ := block.Resource.(*user)
			isMoved := account != nil && account.Shell != "" && !isHeld(account.Shell)
			return isHeld(u.Shell) && !isMoved && !block.Removal && !n.pruning.IsGone(resource.User.Named(u.Name))
		}
		return !isDeclared && isHeld(u.Shell)
	})
	if err != nil {
		return "", err
	}
	if users != nil {
		return "which has the login shell of " + users[0].Name, nil
	}
	inUse, err := runtimesInUse(n.host)
	if program := firstAmong(programs, inUse); program != "" {
		return "whose " + program + " has running containers", nil
	}
	return "", err
}

// withoutUsr makes /lib and /usr/lib one, since a package may list a file under either.
func withoutUsr(path string) string { return strings.TrimPrefix(path, "/usr") }

func firstAmong(names, wanted []string) string {
	if i := slices.IndexFunc(names, func(name string) bool { return slices.Contains(wanted, name) }); i >= 0 {
		return names[i]
	}
	return ""
}

// neededAmong returns one of the held files that a resource needs, and that resource.
func (n packageNeeds) neededAmong(held map[string]bool) (path, address string) {
	isHeld := func(path string) bool {
		resolved, found := resolvePath(n.host, path)
		if !found || (!held[withoutUsr(path)] && !held[withoutUsr(resolved)]) {
			return false
		}
		info, _ := n.host.Stat(resolved) // it has just been found
		return info.Kind == host.File    // many packages hold the same directory
	}
	for thing, service := range n.declared.All(resource.Unit) {
		if service.Removal {
			continue
		}
		started := strings.TrimSuffix(thing.Name, filepath.Ext(thing.Name)) + ".service" // by a socket or a timer
		paths := append(systemd.ProgramsOf(n.host, started),
			systemd.FileOf(n.host, thing.Name), systemd.FileOf(n.host, started), "/etc/init.d/"+systemd.Stem(thing.Name))
		if i := slices.IndexFunc(paths, isHeld); i >= 0 {
			return paths[i], service.Address
		}
	}
	for thing, address := range n.declared.Needed(resource.Path) {
		if isHeld(thing.Name) {
			return thing.Name, address
		}
	}
	return "", ""
}

// runtimesInUse names the programs that the running containers depend on. Each container has a
// process that watches over it, and outlives the daemon.
func runtimesInUse(h *host.Reader) ([]string, error) {
	const shim = "containerd-shim"
	watchers, err := h.Processes(func(p host.Process) bool { return p.Name == shim || p.Name == "conmon" })
	var programs []string
	for _, watcher := range watchers {
		args := watcher.Arguments()
		for _, arg := range args { // its own program is among them, and conmon's runtime and who has started it
			if filepath.IsAbs(arg) {
				programs = append(programs, filepath.Base(arg))
			}
		}
		if watcher.Name != shim {
			programs = append(programs, "conmon", "podman", "crio")
			continue
		}
		programs = append(programs, "containerd", "runc")
		if slices.Contains(args, "moby") { // Docker's namespace
			programs = append(programs, "dockerd")
		}
	}
	return programs, err
}
