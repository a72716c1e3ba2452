package boot

import (
	"errors"
	"os"
	"path/filepath"

	"trueup/internal/compat/cloudconfig"
	"trueup/internal/mode/boot/network"
	"trueup/internal/statedir"
)

// Cleaning says what Clean removes beyond the record of the instance.
type Cleaning struct{ Logs, Seed, Network, MachineID bool }

// Clean makes the next boot a first one.
func Clean(c Cleaning) error {
	dir, err := statedir.Default()
	if os.Geteuid() != 0 {
		return errors.New("it takes root")
	}
	if err != nil {
		return err
	}
	if _, err := os.Stat(dir.Path(statedir.Boot)); err == nil {
		held, err := lock(dir)
		if err != nil {
			return err
		}
		defer held.Close()
	}
	patterns := []string{
		dir.Path(statedir.Boot), runDir, cloudRunDir,
		cloudDir + "/instance", cloudDir + "/instances", cloudDir + "/data", cloudDir + "/sem",
		"/var/lib/waagent/ovf-env.xml",
	}
	if c.Logs {
		patterns = append(patterns, cloudconfig.OutputLog)
	}
	if c.Seed {
		patterns = append(patterns, cloudDir+"/seed")
	}
	if c.Network {
		patterns = append(patterns, network.Netplan.Glob, network.Systemd.Glob, network.Manager.Glob, network.Ifupdown.Glob, network.NamesPath)
	}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern) // the patterns are ours
		for _, path := range paths {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	if c.MachineID {
		err = errors.Join(err, os.WriteFile("/etc/machine-id", nil, 0o444))
	}
	return err
}
