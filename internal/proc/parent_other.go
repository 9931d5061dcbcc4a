//go:build !linux

package proc

import "syscall"

// DieWithParent does nothing: only Linux offers it.
func DieWithParent(*syscall.SysProcAttr, syscall.Signal) {}
