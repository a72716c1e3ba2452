package states

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/clients/postgres"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// A PostgreSQL tablespace: a directory in which databases and tables can be stored.
//
// It cannot be moved, and is never dropped while something is stored in it. See [Databases](databases.md).
//
//	directory "/srv/fast" {
//	  owner = "postgres"
//	  mode  = "0700"
//	}
//
//	postgres_tablespace "fast" {
//	  location = "/srv/fast"
//	  options  = { random_page_cost = 1.1 }
//	}
type postgresTablespace struct {
	// The tablespace's name, in which case matters.
	Name string `arg:"name,label"`
	// Whether it exists. Its directory stays.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// Its directory on the server's machine, which must exist and belong to the server's account.
	Location string `arg:"location,public"`
	// The role that owns it.
	Owner string `arg:"owner,public"`
	// Settings such as `random_page_cost`. Others are kept.
	Options map[string]string `arg:"options,public"`
	postgresServer
}

var _ databaseBlock = (*postgresTablespace)(nil)

var tablespaceOption = lazy.Regexp(`^[a-z][a-z_]*$`)

func (t *postgresTablespace) Validate(known resource.Known) error {
	errs := []error{
		checkPostgresNames("name", t.Name),
		checkPostgresNameIfAny("owner", t.Owner),
		needed(known, t.Ensure, given{"location", t.Location != ""}),
		plainText("location", t.Location, "'"), // PostgreSQL refuses a quote there
		t.checkConnection(),
	}
	if strings.HasPrefix(t.Name, "pg_") {
		errs = append(errs, resource.BadArg("name", "PostgreSQL reserves the names that start with pg_"))
	}
	if t.Location != "" && !filepath.IsAbs(t.Location) {
		errs = append(errs, resource.BadArg("location", "it must be an absolute path"))
	}
	for _, name := range slices.Sorted(maps.Keys(t.Options)) {
		if !tablespaceOption().MatchString(name) {
			errs = append(errs, resource.BadArg("options", "%q is not the name of a setting", name))
		}
		errs = append(errs, plainText("options", t.Options[name], ""))
	}
	return errors.Join(errs...)
}

func (t *postgresTablespace) Relations(known resource.Known) resource.Relations {
	r := withOwner(t.relations(known, t.Ensure, pgTablespace, t.Name, ""), t.Owner)
	if t.Location != "" {
		r.Needs = append(r.Needs, resource.Need{Thing: resource.Path.Named(filepath.Clean(t.Location)), Why: "its directory"})
	}
	return r
}

func (t *postgresTablespace) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	return t.plan(ctx, h, t.Ensure, func(v *postgresView) (*resource.Change, error) {
		have := v.Tablespaces[t.Name]
		switch {
		case t.Ensure == absent && have == nil:
			return nil, nil
		case t.Ensure == absent:
			return t.planDrop(ctx, v, have)
		}
		v.requireRoles(t.Owner)
		if have == nil {
			return t.planCreate(h, v)
		}
		if filepath.Clean(have.Location) != filepath.Clean(t.Location) {
			return nil, fmt.Errorf("it is in %s, and PostgreSQL cannot move a tablespace; declare that location, or a new tablespace", have.Location)
		}
		var a alterations
		object := "TABLESPACE " + postgres.Ident(t.Name)
		a.setOwner(v.thing(pgTablespace, t.Name, ""), object, have.Owner, t.Owner)
		if details, options := t.optionsBeyond(have.Options); options != "" {
			a.add("set "+strings.Join(details, ", "), "ALTER "+object+" SET "+options)
		}
		return v.altering("", a), nil
	})
}

// optionsBeyond returns the declared options that are not among the given ones, in words and in SQL.
func (t *postgresTablespace) optionsBeyond(have []string) (details []string, sql string) {
	var options []string
	for _, name := range slices.Sorted(maps.Keys(t.Options)) {
		if value := t.Options[name]; !slices.Contains(have, name+"="+value) {
			details = append(details, name+" "+value)
			options = append(options, name+" = "+postgres.Literal(value))
		}
	}
	if options == nil {
		return nil, ""
	}
	return details, "(" + strings.Join(options, ", ") + ")"
}

func (t *postgresTablespace) planCreate(h *host.Reader, v *postgresView) (*resource.Change, error) {
	location := filepath.Clean(t.Location)
	if t.Connection.Host == "" { // another server may be in a container, or on another machine
		exists, err := h.Exists(location)
		if err != nil {
			return nil, err
		}
		if !exists {
			v.missing = append(v.missing, missingPath(location, location+" does not exist; declare it as a directory that belongs to postgres"))
		}
	}
	statement := "CREATE TABLESPACE " + postgres.Ident(t.Name)
	details := []string{"in " + location}
	if t.Owner != "" {
		statement += " OWNER " + postgres.Ident(t.Owner)
		details = append(details, "owner "+showName(t.Owner))
	}
	statement += " LOCATION " + postgres.Literal(location)
	if more, options := t.optionsBeyond(nil); options != "" {
		statement += " WITH " + options
		details = append(details, more...)
	}
	return v.creating(v.thing(pgTablespace, t.Name, ""), details, "", statement), nil
}

func (t *postgresTablespace) planDrop(ctx context.Context, v *postgresView, have *postgres.Tablespace) (*resource.Change, error) {
	for _, name := range have.UsedBy {
		if v.Databases[name].Tablespace == t.Name {
			problem := "it holds the database " + showName(name) + "; drop that, or give it another tablespace"
			v.missing = append(v.missing, resource.Requirement{Thing: vacated(v.thing(pgDatabase, name, "")), Problem: problem})
			continue
		}
		stored, err := v.client.StoredIn(ctx, name, t.Name)
		if err != nil {
			return nil, err
		}
		v.refuseLoss(name, stored, "it holds %s of the database "+showName(name)+"; drop or move that first")
	}
	return v.dropping(v.thing(pgTablespace, t.Name, ""), "drop", "", "DROP TABLESPACE "+postgres.Ident(t.Name)), nil
}
