package host

import (
	"bufio"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
)

// ListeningPorts returns the TCP ports on which the matching processes listen, with sockets that root has made.
func (r *Reader) ListeningPorts(match func(Process) bool) ([]int, error) {
	processes, err := r.Processes(match)
	if err != nil || processes == nil {
		return nil, err
	}
	held := map[string]bool{}
	for _, p := range processes {
		descriptors, _ := os.ReadDir(p.path("fd")) // it may have ended
		for _, descriptor := range descriptors {
			target, _ := os.Readlink(p.path("fd/" + descriptor.Name())) // or have closed it
			held[target] = true
		}
	}
	var ports []int
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		found, err := listenersIn(table, held)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		ports = append(ports, found...)
	}
	return ports, nil
}

// listenersIn reads only the start of a table of sockets, where the kernel puts those that listen.
func listenersIn(table string, held map[string]bool) (ports []int, _ error) {
	f, err := os.Open(table)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	const address, state, uid, inode = 1, 3, 7, 9
	lines := bufio.NewScanner(f)
	lines.Scan() // the heading
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) <= inode || fields[state] != "0A" {
			break
		}
		_, digits, _ := strings.Cut(fields[address], ":")
		port, err := strconv.ParseUint(digits, 16, 16)
		if err == nil && fields[uid] == "0" && held["socket:["+fields[inode]+"]"] {
			ports = append(ports, int(port))
		}
	}
	return ports, lines.Err()
}
