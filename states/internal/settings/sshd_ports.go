package settings

import (
	"errors"
	"io/fs"
	"net"
	"strings"
)

// SSHDPorts returns the ports that sshd takes from its command line and its files, as they are spelt there.
func SSHDPorts(files Files, args []string) ([]string, error) {
	l := sshdListeners{reader: reader{files: files}}
	config := "/etc/ssh/sshd_config"
	if _, err := files.ReadFile(config); errors.Is(err, fs.ErrNotExist) {
		config = "/usr/etc/ssh/sshd_config" // SUSE's
	}
	var given []string
	for _, option := range sshdOptions(args) {
		switch option.letter {
		case 'f':
			config = option.value
		case 'p':
			given = append(given, option.value)
		case 'o':
			if err := l.hear(option.value, 0); err != nil {
				return nil, err
			}
		}
	}
	if err := l.hearFile(config, 0); err != nil {
		return nil, err
	}
	if given != nil {
		l.ports = given
	}
	if l.ports == nil {
		l.ports = []string{"22"}
	}
	if l.addressPorts != nil && !l.hasBareAddress {
		return l.addressPorts, nil
	}
	return append(l.ports, l.addressPorts...), nil
}

// sshdListeners collects the Port and ListenAddress lines.
type sshdListeners struct {
	reader
	ports, addressPorts []string
	// hasBareAddress means that a ListenAddress has no port, and so takes each Port.
	hasBareAddress bool
}

func (l *sshdListeners) hearFile(path string, depth int) error {
	data, err := l.files.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || depth > maxIncludeDepth {
		return nil
	}
	if err != nil {
		return err
	}
	return l.hear(string(data), depth)
}

func (l *sshdListeners) hear(text string, depth int) error {
	for _, st := range parseSSHD(text) {
		for _, pattern := range st.includes {
			for _, path := range l.glob(pattern) {
				if err := l.hearFile(path, depth+1); err != nil {
					return err
				}
			}
		}
		words := sshdArguments(st.spelt)
		if st.role != assignment || words == nil {
			continue
		}
		switch strings.ToLower(st.name) {
		case "port":
			l.ports = append(l.ports, words[0])
		case "listenaddress":
			if _, port, err := net.SplitHostPort(words[0]); err == nil {
				l.addressPorts = append(l.addressPorts, port)
			} else {
				l.hasBareAddress = true
			}
		}
	}
	return nil
}

type sshdOption struct {
	letter byte
	value  string
}

// sshdOptions returns the options that have a value, as getopt reads them.
func sshdOptions(args []string) (options []sshdOption) {
	for i := 0; i < len(args); i++ {
		at := strings.IndexAny(args[i], "CEbcfghkopu")
		if !strings.HasPrefix(args[i], "-") || at < 0 {
			continue
		}
		option := sshdOption{letter: args[i][at], value: args[i][at+1:]}
		if option.value == "" && i+1 < len(args) {
			i++
			option.value = args[i]
		}
		options = append(options, option)
	}
	return options
}
