package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"trueup/internal/compat/jinja"
	"trueup/internal/mode/boot"
	"trueup/internal/ui/report"
)

// cloudInitCommand is the whole command line when the binary is called cloud-init.
func cloudInitCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "cloud-init", Short: "This is trueup, which answers what other tools ask of cloud-init; see trueup boot",
		Version:      "25.1 (answered by trueup " + version() + ")",
		SilenceUsage: true, SilenceErrors: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(cloudInitStatusCommand(), bootCleanCommand(), cloudInitQueryCommand())
	root.AddCommand(&cobra.Command{Use: "schema", Hidden: true, DisableFlagParsing: true, RunE: func(*cobra.Command, []string) error {
		return errors.New("this is trueup, which checks user-data with: trueup validate FILE")
	}})
	return root
}

// cloudInitPerCommand is the whole command line when the binary is called cloud-init-per.
func cloudInitPerCommand() *cobra.Command {
	return &cobra.Command{
		Use: "cloud-init-per once|instance|always NAME COMMAND…", DisableFlagParsing: true, SilenceErrors: true, Args: cobra.MinimumNArgs(3),
		RunE: func(cmd *cobra.Command, args []string) error {
			cmd.SilenceUsage = true
			code, err := boot.Per(args[0], args[1], args[2:])
			if err == nil && code != 0 {
				return exitCode(code)
			}
			return err
		},
	}
}

func cloudInitStatusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Args: cobra.NoArgs, Short: "Say how far this boot is"}
	long := cmd.Flags().BoolP("long", "l", false, "also list errors and warnings")
	format := cmd.Flags().String("format", "tabular", "tabular, json or yaml")
	return withStatus(cmd, func(s boot.Status) error {
		extended := string(s.State)
		if len(s.Warnings) > 0 && s.State != boot.Failed {
			extended = "degraded " + extended
		}
		switch {
		case *format == "json" || *format == "yaml": // JSON is YAML too
			return report.JSON(os.Stdout, struct {
				Status     boot.State          `json:"status"`
				Extended   string              `json:"extended_status"`
				Datasource string              `json:"datasource"`
				Errors     []string            `json:"errors"`
				Warnings   map[string][]string `json:"recoverable_errors"`
			}{s.State, extended, s.Source, boot.Lines(s.Errors), map[string][]string{"WARNING": boot.Lines(s.Warnings)}})
		case *format != "tabular":
			return errors.New("--format is tabular, json or yaml")
		case *long:
			list := func(lines []string) string { return strings.Join(append([]string{""}, lines...), "\n\t- ") }
			return say(fmt.Sprintf("status: %s\nextended_status: %s\ndetail: %s\nerrors:%s\nrecoverable_errors:%s\n",
				s.State, extended, s.Source, list(boot.Lines(s.Errors)), list(boot.Lines(s.Warnings))))
		}
		return say("status: " + string(s.State) + "\n")
	})
}

func cloudInitQueryCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "query [NAME]", Args: cobra.MaximumNArgs(1), Short: "Print the instance's data, such as v1.instance_id or ds.meta_data"}
	all := cmd.Flags().BoolP("all", "a", false, "print all of it")
	keys := cmd.Flags().BoolP("list-keys", "l", false, "print the names that it has")
	template := cmd.Flags().StringP("format", "f", "", "render this Jinja `TEMPLATE` with it")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		data, err := boot.InstanceData()
		switch {
		case err != nil:
			return err
		case *template != "":
			return sayRendered(data, *template)
		case len(args) == 0 && !*all && !*keys:
			return errors.New("give a name, --all, --list-keys or --format")
		}
		return sayInstanceValue(data, argOr(args, 0, ""), *keys)
	}
	return cmd
}

func sayRendered(data *jinja.Dict, template string) error {
	env := &jinja.Env{Globals: data, Lenient: func(name string) string { return "CI_MISSING_JINJA_VAR/" + name }}
	out, err := env.Render("--format", template, nil)
	if err != nil {
		return err
	}
	return say(out.String() + "\n")
}

// sayInstanceValue prints the value that a dotted name leads to, or with keys the names that it has.
func sayInstanceValue(data *jinja.Dict, dotted string, keys bool) error {
	var value jinja.Value = data
	for _, name := range strings.FieldsFunc(dotted, func(c rune) bool { return c == '.' }) {
		within, _ := value.(*jinja.Dict)
		value = within.Get(jinja.Str(name))
		if value == nil {
			return errors.New("the instance's data has no " + dotted)
		}
	}
	if d, ok := value.(*jinja.Dict); ok && keys {
		return say(strings.Join(jinja.Texts(jinja.NewList(jinja.SortedKeys(d, true)...)), "\n") + "\n")
	}
	if text, ok := value.(jinja.Str); ok {
		return say(string(text) + "\n")
	}
	return say(jinja.JSON(value, jinja.JSONStyle{Sorted: true, Indent: 1}) + "\n")
}
