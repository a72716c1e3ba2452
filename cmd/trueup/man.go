package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// manCommand writes the man pages, for the scripts that make a package.
func manCommand() *cobra.Command {
	return &cobra.Command{Use: "man-pages DIR", Hidden: true, Args: cobra.ExactArgs(1), RunE: func(cmd *cobra.Command, args []string) error {
		return errors.Join(os.MkdirAll(args[0], 0o755), writePages(cmd.Root(), args[0]))
	}}
}

func roff(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "…", "...", "\n\n", "\n.PP\n").Replace(text)
	return strings.ReplaceAll(regexp.MustCompile(`(?m)^[.']`).ReplaceAllString(text, `\&$0`), `\&.PP`, ".PP")
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func writePages(cmd *cobra.Command, dir string) (err error) {
	var page strings.Builder
	fmt.Fprintf(&page, ".TH %s 1 \"\" trueup\n", roff(strings.ToUpper(pageName(cmd))))
	fmt.Fprintf(&page, ".SH NAME\n%s \\- %s\n", roff(pageName(cmd)), roff(cmd.Short))
	fmt.Fprintf(&page, ".SH SYNOPSIS\n%s\n", roff(cmd.UseLine()))
	if cmd.Long != "" {
		page.WriteString(".SH DESCRIPTION\n" + roff(cmd.Long) + "\n")
	}
	heading := ".SH OPTIONS\n"
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if value, usage := pflag.UnquoteUsage(flag); !flag.Hidden {
			short := strings.TrimPrefix("-"+flag.Shorthand+", ", "-, ")
			fmt.Fprintf(&page, "%s.TP\n\\fB%s\\fR %s\n%s\n", heading, roff(short+"--"+flag.Name), roff(value), roff(usage))
			heading = ""
		}
	})
	heading = ".SH COMMANDS\n"
	for _, below := range cmd.Commands() {
		if below.IsAvailableCommand() {
			fmt.Fprintf(&page, "%s.TP\n\\fB%s\\fR(1)\n%s\n", heading, roff(pageName(below)), roff(below.Short))
			heading = ""
			err = errors.Join(err, writePages(below, dir))
		}
	}
	page.WriteString(".SH SEE ALSO\nThe manual is in /usr/share/doc/trueup. \\fBtrueup doc\\fR describes the resource types.\n")
	return errors.Join(err, os.WriteFile(filepath.Join(dir, pageName(cmd)+".1"), []byte(page.String()), 0o644))
}
