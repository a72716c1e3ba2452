// Command trueup brings a Linux machine to the state that HCL files declare.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"trueup/internal/diag"
	"trueup/internal/ui/report"
)

// exitCode is an error that ends the program with a status, and prints nothing more.
type exitCode int

const (
	exitFailure exitCode = 1
	exitChanges exitCode = 2
)

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

func main() {
	delayFirstCollection()

	root := &cobra.Command{
		Use:           "trueup",
		Short:         "Bring this machine to the state that HCL files declare",
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	// A template for the version would link text/template, and with it every exported method of every type.
	if len(os.Args) == 2 && (os.Args[1] == "--version" || os.Args[1] == "-v") {
		os.Args[1] = "version"
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(applyCommand(), planCommand(), watchCommand(), showCommand(), validateCommand(), testCommand(), fmtCommand(), graphCommand(), factsCommand(), docCommand(), versionCommand(),
		ejectCommand(), runtimeCommand(), afterRebootCommand(),
		pushCommand(), execCommand(), pushAgentCommand(), loginTimerCommand(), pushTerminalCommand(), valuesCommand(), hostsCommand(), secretCommand(), pauseCommand(), resumeCommand(),
		bakeCommand(), packCommand(), vendorCommand(), binaryForCommand(), insideCommand(), firstBootCommand(), bootCommand(), importCommand(), saltCallCommand(),
		initCommand(), historyCommand(), undoCommand(), ownedCommand(), disownCommand(), manCommand())
	switch filepath.Base(os.Args[0]) {
	case "salt-call":
		root = saltCallCommand()
	case "cloud-init":
		root = cloudInitCommand()
	case "cloud-init-per":
		root = cloudInitPerCommand()
	}
	root.PersistentPreRunE = func(cmd *cobra.Command, args []string) error {
		return cmp.Or(refuseEmpty(cmd, os.Args[1:], args), refuseRepeated(cmd, os.Args[1:]), refuseNonKeys(cmd))
	}

	err := root.Execute()
	if code, ok := errors.AsType[exitCode](err); ok {
		os.Exit(int(code))
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(int(exitFailure))
	}
}

// delayFirstCollection lets the heap reach 16 MB before the collector starts, by when most runs are over.
func delayFirstCollection() {
	if os.Getenv("GOGC") == "" {
		runtime.AddCleanup(new([64]byte), func(usual int) { debug.SetGCPercent(usual) }, debug.SetGCPercent(400))
	}
}

// diagnose shows diagnostics, and fails if any is an error.
func diagnose(diags []diag.Diagnostic) error {
	report.Diagnostics(os.Stderr, diags)
	if diag.HasErrors(diags) {
		return exitFailure
	}
	return nil
}

func say(text string) error {
	_, err := os.Stdout.WriteString(text)
	return err
}
