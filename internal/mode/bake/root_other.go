//go:build !linux

package bake

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"

	"trueup/engine"
)

var errNotLinux = errors.New("images are baked on Linux")

func isNoExec(*unix.Statfs_t) bool { return true }

func isolated() (*syscall.SysProcAttr, error) { return nil, errNotLinux }

func enter(string, bool) (func(*engine.States) error, error) { return nil, errNotLinux }
