package main

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"trueup/engine"
	"trueup/internal/compat/salt"
	"trueup/internal/compat/salt/render"
	"trueup/internal/input/secret"
	"trueup/internal/job"
	"trueup/internal/resource"
	"trueup/internal/statedir"
	"trueup/internal/ui/report"
)

// specFlags adds the flags that give values to variables. The Spec is filled in when they are parsed.
func specFlags(cmd *cobra.Command) *job.Spec {
	spec := &job.Spec{Path: ".", Environ: job.Environ()}
	flags := cmd.Flags()
	flags.StringArrayVar(&spec.Vars, "var", nil, "set a variable, as `NAME=VALUE`")
	flags.StringArrayVar(&spec.VarFiles, "var-file", nil, "read variables from a `FILE` of HCL, JSON, YAML or TOML, which may be encrypted")
	sourceFlags(cmd, spec)
	keyFlag(cmd, &spec.AgeKeys)
	if slices.Contains([]string{"apply", "plan", "push", "bake"}, cmd.Name()) {
		addSaltFlags(cmd, spec)
	}
	return spec
}

// sourceFlags adds the flags that say which inventory to read, and what to demand of fetched states.
func sourceFlags(cmd *cobra.Command, spec *job.Spec) {
	flags := cmd.Flags()
	flags.StringVar(&spec.Inventory, "inventory", "", "take hosts and their values from `FILE`, or from a directory (default inventory.hcl among the states)")
	flags.StringVar(&spec.Checksum, "checksum", "", "for the URL of an archive: sha256:…, or the URL of a list of sums")
	flags.StringArrayVar(&spec.SignedBy, "signed-by", nil, "for a git URL: refuse a commit that is not signed by this SSH or OpenPGP public `KEY`, or by one in this file")
}

// addRoot returns the setter of a flag that adds a root to an environment.
func addRoot(base *[]string, others *[]render.Environment) func(string) error {
	return func(value string) error {
		name, dir, _ := strings.Cut(value, "=")
		i := slices.IndexFunc(*others, func(e render.Environment) bool { return e.Name == name })
		switch {
		case name == "" || dir == "":
			return errors.New("give an environment and a directory, as in dev=./salt/dev")
		case name == render.Base:
			*base = append(*base, dir)
		case i < 0:
			*others = append(*others, render.Environment{Name: name, Dirs: []string{dir}})
		default:
			(*others)[i].Dirs = append((*others)[i].Dirs, dir)
		}
		return nil
	}
}

// addSaltFlags lets PATH be a tree of Salt's.
func addSaltFlags(cmd *cobra.Command, spec *job.Spec) {
	tree := &salt.Tree{}
	flags := cmd.Flags()
	wanted := flags.Bool("salt", false, "PATH is a file root of Salt's")
	flags.StringSliceVar(&tree.SLS, "sls", nil, "with --salt, run these `SLS,…` and not those of the top file")
	flags.StringArrayVar(&tree.Roots, "file-root", nil, "with --salt, also look for files in `DIR`, such as a formula's")
	flags.StringArrayVar(&tree.PillarRoots, "pillar-root", nil, "with --salt, take the pillar from `DIR`")
	flags.Func("env-root", "with --salt, add a file root to an environment, as `NAME=DIR`", addRoot(&tree.Roots, &tree.Environments))
	flags.Func("env-pillar-root", "with --salt, add a pillar root to an environment, as `NAME=DIR`", addRoot(&tree.PillarRoots, &tree.PillarEnvironments))
	flags.StringVar(&tree.SaltEnv, "saltenv", "", "with --salt, run only the states of the environment `NAME`")
	flags.StringVar(&tree.PillarEnv, "pillarenv", "", "with --salt, take only the pillar of the environment `NAME`")
	flags.StringVar(&tree.Pillar, "pillar", "", "with --salt, add this `YAML` to the pillar")
	flags.StringVar(&tree.ConfigDir, "config-dir", salt.DefaultConfigDir, "with --salt, read this machine's Salt configuration in `DIR`, but not its roots")
	if cmd.Name() != "push" {
		flags.StringVar(&tree.ID, "id", "", "with --salt, the minion's `NAME`")
	}
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *wanted {
			spec.Salt = tree
		} else if slices.ContainsFunc([]string{"sls", "file-root", "pillar-root", "env-root", "env-pillar-root", "saltenv", "pillarenv", "pillar", "config-dir", "id"}, flags.Changed) {
			return errors.New("the flags for a tree of Salt's need --salt")
		}
		return nil
	}
}

func keyFlag(cmd *cobra.Command, files *[]string) {
	cmd.Flags().StringArrayVar(files, "age-key", nil, "decrypt with the age or SSH private key in `FILE` (default $"+secret.KeyVariable+", or the usual ones)")
}

// localSpecFlags is specFlags for a command that takes a PATH and is about this machine.
func localSpecFlags(cmd *cobra.Command) func(args []string) job.Spec {
	cmd.Args = cobra.MaximumNArgs(1)
	spec := specFlags(cmd)
	cmd.Flags().StringVar(&spec.Host, "host", "", "this machine's `NAME` in the inventory (default its host name)")
	return func(args []string) job.Spec {
		if len(args) == 1 {
			spec.Path = args[0]
		}
		return *spec
	}
}

// runFlags are those that apply, plan and push share.
type runFlags struct {
	engine.Settings
	allowRestart, allowReboot, allowPrune, json, events, verbose, detailed bool
}

func addRunFlags(cmd *cobra.Command) *runFlags {
	f := &runFlags{}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.Targets, "target", nil, "run only the resource or module at `ADDRESS`, and what it depends on")
	flags.StringArrayVar(&f.Exclude, "exclude", nil, "leave out the resource or module at `ADDRESS`, and what depends on it")
	flags.StringSliceVar(&f.Tags, "tag", nil, "run only the resources with `TAG`, and what they depend on")
	flags.StringVar(&f.StateDir, "state-dir", "", "keep the journal and backups in `DIR` (default $TRUEUP_STATE_DIR, /var/lib/trueup or ~/.local/state/trueup)")
	flags.StringArrayVar(&f.Forget, "forget", nil, "drop the refresh that is owed to `ADDRESS`")
	flags.StringVar(&f.MetricsFile, "metrics-file", "", "write the result to `FILE`, for Prometheus' textfile collector")
	flags.BoolVar(&f.IgnorePause, "ignore-pause", false, "run even if the machine is paused")
	flags.BoolVar(&f.allowRestart, "allow-restart", false, `also restart services that have restart = "manual"`)
	flags.BoolVar(&f.allowReboot, "allow-reboot", false, "reboot if a reboot block calls for it, and go on afterwards")
	flags.BoolVar(&f.Prune, "prune", false, "take back what is no longer declared, as prune = true does")
	flags.BoolVar(&f.allowPrune, "allow-prune", false, "prune even if that is much, or only a fact or the host's groups have changed")
	flags.BoolVar(&f.json, "json", false, "print the report as one JSON document")
	flags.BoolVar(&f.events, "events", false, "print each event as a line of JSON")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "also list the resources that had nothing to do")
	flags.BoolVar(&f.detailed, "detailed-exitcode", false, "exit with 2 if there are changes, made or pending")
	timeoutFlag(cmd, &f.Timeout)
	return f
}

func (f *runFlags) reporter() report.Reporter {
	if f.json {
		return report.Document(os.Stdout, os.Stderr)
	}
	if f.events {
		return report.Events(os.Stdout)
	}
	return report.Text(os.Stdout, os.Stderr, f.verbose)
}

func (f *runFlags) settings(plan bool) (engine.Settings, error) {
	s := f.Settings
	s.Plan = plan
	if f.allowRestart {
		s.Allow = append(s.Allow, resource.AllowRestart)
	}
	if f.allowReboot {
		s.Allow = append(s.Allow, resource.AllowReboot)
	}
	if f.allowPrune {
		s.Allow = append(s.Allow, resource.AllowPrune)
	}
	if f.json && f.events {
		return s, errors.New("give --json or --events, not both; the last event holds the document")
	}
	return s, nil
}

// stateDirFlag adds --state-dir to a command that runs no states. The Choice is filled in when it is parsed.
func stateDirFlag(cmd *cobra.Command) *statedir.Choice {
	choice := &statedir.Choice{}
	cmd.Flags().StringVar(&choice.Flag, "state-dir", "", "only for the runs that keep their state in `DIR`")
	return choice
}

// argOr returns the argument at index i, or fallback if there are not that many.
func argOr(args []string, i int, fallback string) string {
	if i < len(args) {
		return args[i]
	}
	return fallback
}
