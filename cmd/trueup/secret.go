package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/zclconf/go-cty/cty"
	"golang.org/x/term"

	"trueup/internal/diag"
	"trueup/internal/input/inventory"
	"trueup/internal/input/secret"
	"trueup/internal/input/valuefile"
	"trueup/internal/lang"
)

const toWhom = "to each --recipient, or else to the keys in the nearest " + secret.RecipientsFile

func secretCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "secret", Short: "Work with encrypted files of values", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(secretEditCommand(), secretGetCommand(), secretSetCommand(), secretRekeyCommand())
	return cmd
}

// editFlags adds the flags of a command that writes encrypted files. The Edit is filled in when they are parsed.
func editFlags(cmd *cobra.Command) *secret.Edit {
	edit := &secret.Edit{Keys: &secret.Keyring{}, Check: checkValues}
	cmd.Flags().StringArrayVarP(&edit.Recipients, "recipient", "r", nil, "encrypt to this age or SSH public `KEY`, or to those in this file")
	cmd.Flags().BoolVar(&edit.WithoutMe, "without-me", false, "go on even if you could not open a file afterwards")
	keyFlag(cmd, &edit.Keys.Files)
	return edit
}

func sayOutcome(outcome string, err error) error {
	if err != nil {
		return err
	}
	return say(outcome + "\n")
}

func secretEditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "edit FILE",
		Short: "Edit or create an encrypted file of values",
		Long: `Edit or create an encrypted file of values, such as workers.hcl.age, in $VISUAL or $EDITOR.

It is encrypted ` + toWhom + `, or else to your own.`,
		Args: cobra.ExactArgs(1),
	}
	edit := editFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		edit.Path = args[0]
		return sayOutcome(edit.Run())
	}
	return cmd
}

func secretGetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get FILE [KEY]",
		Short: "Print a value of an encrypted file, or its whole text",
		Long: `Print a value of an encrypted file, such as db.password, or without KEY its whole text.

A string is printed as it is, and anything else as JSON.`,
		Args: cobra.RangeArgs(1, 2),
	}
	edit := secret.Edit{Keys: &secret.Keyring{}}
	keyFlag(cmd, &edit.Keys.Files)
	asJSON := cmd.Flags().Bool("json", false, "print JSON, also for a string or the whole file")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		edit.Path = args[0]
		var key valuefile.Key
		if len(args) == 2 {
			var rest string
			var err error
			key, rest, err = valuefile.CutKey(args[1])
			if err != nil {
				return err
			}
			if rest != "" {
				return errors.New("get takes no value; trueup secret set does")
			}
		}
		name, text, err := edit.Text()
		if err != nil {
			return err
		}
		if key == nil && !*asJSON {
			return say(string(text))
		}
		value, err := valuefile.Get(name, text, key, !*asJSON)
		if err != nil {
			return fmt.Errorf("%s: %w", edit.Path, err)
		}
		if value.Type() == cty.String && !value.IsNull() && !*asJSON {
			return say(strings.TrimSuffix(lang.Text(value), "\n") + "\n")
		}
		return say(valuefile.JSON(value) + "\n")
	}
	return cmd
}

func secretSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set FILE KEY [VALUE]",
		Short: "Set one value of an encrypted file, which is created if need be",
		Long: `Set one value of an encrypted file, such as db.password, and keep the rest of its text.

The value is read from standard input, or asked for at a terminal. One line loses its newline, and
several are kept as they are. VALUE or KEY=VALUE works too, but other users can see a command line.

The file is encrypted ` + toWhom + `, or else to your own.`,
		Args: cobra.RangeArgs(2, 3),
	}
	edit := editFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "the value is JSON, such as a number or a list, and not text")
	// The usual error would repeat a value that starts with a dash.
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, _ error) error {
		return fmt.Errorf("a flag is unknown or lacks its value; put -- before a VALUE that starts with -, or see %s --help", cmd.CommandPath())
	})
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		edit.Path = args[0]
		key, rest, err := valuefile.CutKey(args[1])
		if err != nil {
			return err
		}
		text, err := secretText(key, rest, args[2:])
		if err != nil {
			return err
		}
		parse := valuefile.FromText
		if *asJSON {
			parse = valuefile.FromJSON
		}
		value, err := parse(text)
		if err != nil {
			return err
		}
		return sayOutcome(edit.Change(func(name string, text []byte) ([]byte, error) { return valuefile.Set(name, text, key, value) }))
	}
	return cmd
}

// secretText returns the value to set: what follows the key's =, or the last argument, or else what is typed or piped in.
func secretText(key valuefile.Key, afterKey string, args []string) (text string, err error) {
	var data []byte
	switch {
	case afterKey != "" && len(args) > 0:
		return "", errors.New("give one value: KEY=VALUE, or KEY VALUE")
	case afterKey != "":
		text = afterKey[1:]
	case len(args) > 0 && args[0] != "-":
		text = args[0]
	case term.IsTerminal(int(os.Stdin.Fd())):
		data, err = secret.Ask("Value for " + key.String() + ": ")
		text = string(data)
	default:
		data, err = io.ReadAll(os.Stdin)
		text = string(data)
		if line, isEnded := strings.CutSuffix(text, "\n"); isEnded && !strings.Contains(line, "\n") {
			text = strings.TrimSuffix(line, "\r")
		}
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("read the value: %w", err)
	case text == "": // as when the program before the pipe has failed
		return "", errors.New(`the value is empty; if it is meant to be, give "" with --json`)
	}
	return text, nil
}

func secretRekeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rekey [FILE|DIR…]",
		Short: "Encrypt files of values anew, after a change to who may read them",
		Long: `Encrypt files of values anew, ` + toWhom + `.

A directory stands for all in and below it, and the default is the working directory. If any file cannot be done, none is changed.`,
	}
	edit := editFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			args = []string{"."}
		}
		return sayOutcome(secret.Rekey{Edit: *edit, Paths: args}.Run())
	}
	return cmd
}

func checkValues(name string, text []byte) (err error) {
	reader := inventory.NewReader(nil)
	reader.Parse(name, text, true)
	for _, d := range reader.Diagnostics() {
		if d.Severity == diag.Error {
			err = errors.Join(err, fmt.Errorf("line %d: %s", d.Line, d.Summary))
		}
	}
	return err
}
