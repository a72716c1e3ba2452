package boot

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
}

