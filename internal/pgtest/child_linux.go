package pgtest

import "os/exec"

func dieWithParent(cmd *exec.Cmd) { cmd.SysProcAttr.Pdeathsig = immediateShutdown }
