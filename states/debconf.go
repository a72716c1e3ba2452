package states

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// answersFor is what a debconf block offers, and the package of that name comes after.
const answersFor resource.Kind = "debconf answers for"

// An answer to a question that a Debian package would ask.
//
// The package comes after it. A package that is installed already takes a new answer only from
// `dpkg-reconfigure`, which a `command` with `onchanges` can run. Some packages overwrite an answer
// as they install: tzdata with the machine's zone, and many erase a password. Guard such an answer
// with `creates`, or the next run sets it again.
//
//	debconf "postfix/main_mailer_type" {
//	  type  = "select"
//	  value = "Internet Site"
//	}
type debconf struct {
	// The question.
	Name string `arg:"name,label"`
	// With `"absent"`, the package's answer is forgotten.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// The package that asks it. Without this, the question's name up to its `/`.
	Package string `arg:"package,early"`
	// The question's type. A `"password"` is never shown.
	Type string `arg:"type,early" default:"string" enum:"string,boolean,select,multiselect,password,note,text"`
	// The answer. For `"multiselect"` it may be a list.
	Value resource.Strings `arg:"value"`

	resource.Secrecy
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
} = (*debconf)(nil)

func (d *debconf) Traits() resource.Traits { return resource.Traits{Sensitive: d.Type == "password"} }

func (d *debconf) Validate(known resource.Known) error {
	answer := d.answer()
	isLate := known.IsLate("value") // a late item may be the first or the last
	if !isLate && (answer != strings.TrimSpace(answer) || strings.HasSuffix(answer, `\`)) {
		return resource.BadArg("value", `debconf would lose a space at its start or end, or a \ at its end`)
	}
	hasAnswer := len(d.Value) > 0 || (d.Value != nil && !isLate)
	if d.Type == "boolean" && hasAnswer && answer != "true" && answer != "false" {
		return resource.BadArg("value", "a boolean is true or false")
	}
	return errors.Join(
		oneWord("name", d.Name),
		oneWord("package", d.owner()),
		plainText("value", answer, ""),
		needed(known, d.Ensure, given{"value", d.Value != nil}),
	)
}

func (d *debconf) Relations(resource.Known) resource.Relations {
	return resource.Relations{
		Claims: []resource.Claim{{Thing: resource.Kind("debconf question").Named(d.Name)}},
		Offers: []resource.Thing{answersFor.Named(d.owner())}, Removal: d.Ensure == absent,
	}
}

func (d *debconf) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	fields, err := d.stored(h)
	if err != nil {
		return nil, err
	}
	old, answered := fields["Value"]
	if d.Ensure == absent && fields == nil {
		return nil, nil
	}
	if d.Ensure == present && answered && old == d.answer() {
		return nil, nil
	}
	change := resource.Change{Summary: "answer", Text: d.answer()}
	cmd := host.Tool("debconf-set-selections")
	cmd.Stdin = d.owner() + " " + d.Name + " " + d.Type + " " + d.answer() + "\n"
	cmd.Quiet = d.Traits().Sensitive
	if d.Ensure == absent {
		change = resource.Change{Summary: "forget the answer"}
		cmd.Argv = []string{"debconf-communicate", d.owner()}
		cmd.Stdin = "UNREGISTER " + d.Name + "\n"
	} else if answered {
		change.Text = old + " -> " + change.Text
	}
	change.Missing = missingProgram(h, cmd.Argv[0], "debconf")
	change.Apply = func(ctx context.Context, w *host.Writer) error {
		_, err := w.Output(ctx, cmd)
		return err
	}
	return []resource.Change{change}, nil
}

func (d *debconf) owner() string {
	prefix, _, _ := strings.Cut(d.Name, "/")
	return cmp.Or(d.Package, prefix)
}

func (d *debconf) answer() string { return strings.Join(d.Value, ", ") }

// stored reads the question's fields from debconf's database, or returns nil if the package has none.
func (d *debconf) stored(h *host.Reader) (map[string]string, error) {
	file := "/var/cache/debconf/config.dat"
	if d.Type == "password" {
		file = "/var/cache/debconf/passwords.dat"
	}
	text, err := readText(h, file)
	if err != nil {
		return nil, err
	}
	_, rest, found := strings.Cut("\n"+text, "\nName: "+d.Name+"\n")
	if !found {
		return nil, nil
	}
	paragraph, _, _ := strings.Cut(rest, "\n\n")
	fields := map[string]string{}
	for line := range strings.SplitSeq(paragraph, "\n") {
		name, value, _ := strings.Cut(line, ": ")
		fields[name] = value
	}
	if !slices.Contains(strings.Split(fields["Owners"], ", "), d.owner()) {
		return nil, nil
	}
	return fields, nil
}
