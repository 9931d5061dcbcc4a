package proc

import "syscall"

// DieWithParent has a program that is given to [Start] sent a signal if this process dies.
func DieWithParent(attr *syscall.SysProcAttr, signal syscall.Signal) { attr.Pdeathsig = signal }
