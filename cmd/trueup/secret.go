package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"trueup/internal/diag"
	"trueup/internal/input/inventory"
	"trueup/internal/input/secret"
)

func secretCommand() *cobra.Command {
	edit := secret.Edit{Keys: &secret.Keyring{}, Check: checkValues}
	editCommand := &cobra.Command{
		Use:   "edit FILE",
		Short: "Edit or create an encrypted file of values",
		Long: `Edit or create an encrypted file of values, such as workers.hcl.age, in $VISUAL or $EDITOR.

It is encrypted to each --recipient, or else to the keys in the nearest ` + secret.RecipientsFile + `, or else to your own.`,
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			edit.Path = args[0]
			outcome, err := edit.Run()
			if err != nil {
				return err
			}
			return say(outcome + "\n")
		},
	}
	editCommand.Flags().StringArrayVarP(&edit.Recipients, "recipient", "r", nil, "encrypt to this age or SSH public `KEY`, or to those in this file")
	keyFlag(editCommand, &edit.Keys.Files)
	cmd := &cobra.Command{
		Use: "secret", Short: "Work with encrypted files of values", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(editCommand)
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
