package boot

import "os"

const (
	disabledPath = "/etc/cloud/cloud-init.disabled"
	// ownMarker is what an image that was baked by an earlier release has there, to turn off only cloud-init.
	ownMarker = "# trueup boot has taken its place.\n"
)

// isTurnedOff reports whether someone has made the file that turns cloud-init off.
func isTurnedOff(path string) bool {
	text, err := os.ReadFile(path)
	return err == nil && string(text) != ownMarker
}

// skipsBoot reports whether a unit's stage is to do nothing. A boot that has begun goes on to its end,
// so user-data that makes the file turns off only later boots.
func (b *booter) skipsBoot() bool {
	return b.Stage != "" && b.status.Stage == "" && isTurnedOff(disabledPath)
}

func (b *booter) skipBoot() error {
	b.say(disabledPath + " exists, so nothing is done")
	b.status.State = Disabled
	if err := setFlag(hasWorkPath, false); err != nil {
		return err
	}
	return b.status.write()
}
