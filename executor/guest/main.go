package guest

import (
	"os"
	"path"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/boxroot"
	"github.com/sandtrail/sandtrail/executor/internal/vm"
	"github.com/sandtrail/sandtrail/internal/lib/copytar"
	"github.com/sandtrail/sandtrail/internal/lib/loopdisk"
)

// Main is Serve, unless the process's name or first argument asks for one of the guest program's other uses.
func Main() error {
	if path.Base(os.Args[0]) == vm.SudoName {
		return vm.Sudo(os.Args[1:])
	} else if len(os.Args) < 2 {
		return Serve()
	}
	switch use, args := os.Args[1], os.Args[2:]; use {
	case loopdisk.ServeArgument:
		return loopdisk.Serve(os.Stdin, os.Stdout)
	case copytar.Argument:
		return copytar.Run(strings.Join(args, ""), os.Stdin, os.Stdout)
	case boxroot.OverlayArgument:
		if err := checkDisk(boxroot.StateDir); err != nil {
			return err
		}
		changes, err := boxroot.Overlay()
		if err != nil {
			return err
		}
		return serve(strings.Join(args, ""), root{writable: true, changes: changes, confine: boxroot.DropCapabilities})
	case vm.SuperviseArgument:
		return vm.Supervise(args)
	case vm.InitArgument:
		return vm.Init()
	case vm.EnterArgument:
		changes, err := vm.Enter(args)
		if err != nil {
			return err
		}
		return serve("", root{writable: changes != nil, changes: changes})
	default:
		return Serve()
	}
}
