package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"trueup/engine"
	"trueup/internal/event"
	"trueup/internal/job"
	"trueup/internal/mode/bake"
	"trueup/internal/mode/firstboot"
	"trueup/internal/mode/push"
	"trueup/internal/statedir"
	"trueup/internal/ui/report"
)

func bakeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bake [PATH]",
		Short: "Apply the states to an image, and start nothing",
		Long: `Apply the states to an image, and start nothing.

The image is this machine, or with --root a directory. What needs the running machine is skipped,
and so is what reads a fact that the image's clones will not share, such as the host name.`,
	}
	var opts bake.Options
	spec := localSpecFlags(cmd)
	shared := addRunFlags(cmd)
	flags := cmd.Flags()
	plan := flags.Bool("plan", false, "show what would change, and change nothing")
	manifest := flags.String("manifest", "", "write what went into the image to `FILE`, as JSON")
	packed := flags.Bool("packed", false, "take the states from standard input, as trueup pack has written them")
	encrypted := flags.String("encrypted", "", "take packed states from `FILE`, and its key from standard input")
	flags.StringVar(&opts.Root, "root", "", "bake the image in `DIR`, and change nothing outside it")
	flags.BoolVar(&opts.Seal, "seal", false, "then make the image safe to clone")
	flags.StringArrayVar(&opts.SealUsers, "seal-user", nil, "with --seal, also remove the password, shell history and SSH keys of the build user `USER`")
	flags.BoolVar(&opts.FirstBoot, "first-boot", false, "leave trueup and the states in the image, to finish the job at each clone's first boot")
	flags.BoolVar(&opts.Install, "install", false, "leave trueup in the image, in /usr/local/bin")
	flags.Lookup("host").Usage = "take the values of the inventory's host `NAME`, and not only its top level's"
	for _, name := range []string{"packed", "encrypted", "allow-restart", "allow-reboot", "metrics-file", "forget"} {
		flags.Lookup(name).Hidden = true
	}
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		opts.Settings, err = shared.settings(*plan)
		switch {
		case err != nil:
			return err
		case *plan && *manifest != "":
			return errors.New("a plan puts nothing in the image, so it has no --manifest")
		case opts.Settings.Allow != nil:
			return errors.New("a bake restarts and reboots nothing, so it takes no --allow flags")
		case opts.FirstBoot && spec(args).Salt != nil:
			return errors.New("--first-boot would leave the pillar in the image; make states of the tree with trueup import salt")
		case opts.SealUsers != nil && !opts.Seal:
			return errors.New("--seal-user needs --seal")
		case *packed:
			return bakeAndReport(bakePacked(os.Stdin), opts, shared, *manifest)
		case *encrypted != "":
			return bakeEncrypted(*encrypted, opts, shared, *manifest)
		}
		return bakeAndReport(bakeStates(spec(args)), opts, shared, *manifest)
	}
	return cmd
}

// bakeRun bakes states, wherever they come from.
type bakeRun func(context.Context, bake.Options, func(event.Event)) bake.Outcome

func bakeStates(spec job.Spec) bakeRun {
	return func(ctx context.Context, opts bake.Options, send func(event.Event)) bake.Outcome {
		return bake.Run(ctx, spec, opts, send)
	}
}

func bakePacked(packed io.Reader) bakeRun {
	return func(ctx context.Context, opts bake.Options, send func(event.Event)) bake.Outcome {
		return bake.RunPacked(ctx, packed, opts, send)
	}
}

func bakeEncrypted(path string, opts bake.Options, flags *runFlags, manifest string) error {
	upload, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	packed, err := bake.Decrypt(upload, os.Stdin)
	if err != nil {
		return err
	}
	return bakeAndReport(bakePacked(bytes.NewReader(packed)), opts, flags, manifest)
}

func bakeAndReport(run bakeRun, opts bake.Options, flags *runFlags, manifest string) (err error) {
	if opts.Settings.MetricsFile != "" {
		return errors.New("an image has no metrics; --manifest tells what went into it")
	}
	// A bake changes its working directory, so relative paths are settled first.
	opts.Settings.StateDir, err = bakeStateDir(opts)
	if err != nil {
		return err
	}
	opts.Manifest = manifest != ""
	if opts.Manifest {
		manifest, err = manifestPath(manifest)
		if err != nil {
			return err
		}
	}
	var outcome bake.Outcome
	result, err := follow(flags.reporter(), opts.Settings.Timeout, func(ctx context.Context, send func(event.Event)) *event.Report {
		outcome = run(ctx, opts, send)
		return outcome.Report
	})
	if err == nil && outcome.Manifest != nil {
		var text bytes.Buffer
		err = errors.Join(report.JSON(&text, outcome.Manifest), os.WriteFile(manifest, text.Bytes(), 0o644))
	}
	err = exitFor(result, err)
	if err == nil && flags.detailed && result.Summary.Changed+result.Summary.Deferred > 0 {
		return exitChanges
	}
	return err
}

// bakeStateDir returns the state directory that the user has named for the image, or "". With a root,
// the environment's is the builder's own.
func bakeStateDir(opts bake.Options) (string, error) {
	choice := statedir.Choice{Flag: opts.Settings.StateDir}
	if choice.Flag == "" && (opts.Root != "" || !choice.IsMade()) {
		return "", nil
	}
	dir, err := choice.Resolve()
	return string(dir), err
}

// manifestPath makes a path absolute, and refuses one that could not be written once the bake is over.
func manifestPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return "", fmt.Errorf("--manifest: %w", err)
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return "", fmt.Errorf("--manifest %s: it is a directory", path)
	}
	return path, nil
}

// packCommand and binaryForCommand are what the Packer plugin runs on the workstation.
func packCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "pack PATH", Hidden: true}
	spec := localSpecFlags(cmd)
	plain := cmd.Flags().StringArray("from-env", nil, "as --var, with the value of TRUEUP_VAR_`NAME`")
	secret := cmd.Flags().StringArray("secret-from-env", nil, "the same, and the value is sensitive")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec := spec(args)
		for _, name := range slices.Concat(*plain, *secret) {
			spec.Vars = append(spec.Vars, name+"="+os.Getenv("TRUEUP_VAR_"+name))
			spec.Environ = slices.DeleteFunc(spec.Environ, func(entry string) bool { return strings.HasPrefix(entry, "TRUEUP_VAR_"+name+"=") })
		}
		packed, diags := bake.Pack(cmd.Context(), spec, *secret)
		if err := diagnose(diags); err != nil {
			return err
		}
		out := bufio.NewWriter(os.Stdout)
		return errors.Join(packed.Write(out), out.Flush())
	}
	return cmd
}

func binaryForCommand() *cobra.Command {
	return &cobra.Command{Use: "binary-for SYSTEM", Hidden: true, Args: cobra.ExactArgs(1), RunE: func(_ *cobra.Command, args []string) error {
		path, err := push.BinaryFor(args[0])
		if err != nil {
			return err
		}
		return say(path + "\n")
	}}
}

func insideCommand() *cobra.Command {
	return &cobra.Command{Use: bake.InsideCommand + " OPTIONS", Hidden: true, Args: cobra.ExactArgs(1), RunE: func(_ *cobra.Command, args []string) error {
		return bake.Inside(args[0], os.Stdin, os.Stdout)
	}}
}

// firstBootCommand is what trueup-first-boot.service runs.
func firstBootCommand() *cobra.Command {
	cmd := &cobra.Command{Use: firstboot.Command + " STATE-DIR", Hidden: true, Args: cobra.ExactArgs(1)}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return exitFor(follow(report.Text(os.Stdout, os.Stderr, false), 0, func(ctx context.Context, send func(event.Event)) *event.Report {
			result, err := firstboot.Run(ctx, statedir.Dir(args[0]), nil, engine.Hooks{Events: send})
			result = cmp.Or(result, event.NewReport("apply"))
			if err != nil {
				result.Fail("Cannot finish the image", err)
			}
			return result
		}))
	}
	return cmd
}
