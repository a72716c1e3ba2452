package host

import (
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Instant is a moment on the clock that systemd stamps units with. Unlike the time of day it
// never steps back, so it can tell whether a service started before or after a change.
type Instant struct {
	Boot   string        `json:"boot"`
	Uptime time.Duration `json:"uptime_ns"`
}

var bootID = sync.OnceValue(func() string {
	// Without an id every instant falls in one boot, which errs towards a restart too many.
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})

// Now returns the present instant.
func Now() Instant {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts) // fails only for a clock that does not exist
	return Instant{Boot: bootID(), Uptime: time.Duration(ts.Nano())}
}

// ThisBoot reports whether the machine has not been rebooted since i.
func (i Instant) ThisBoot() bool { return i.Boot == bootID() }

// Before reports whether i came before the given uptime of the present boot.
func (i Instant) Before(uptime time.Duration) bool {
	return !i.ThisBoot() || i.Uptime < uptime
}
