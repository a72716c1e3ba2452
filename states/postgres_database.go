package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/clients/postgres"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// A PostgreSQL database.
//
// Its encoding and locale are fixed when it is created, so it is an error if they differ later.
// See [Databases](databases.md).
//
//	postgres_role "shop" {}
//
//	postgres_database "shop" {
//	  owner    = "shop"
//	  encoding = "UTF8"
//	}
type postgresDatabase struct {
	// The database's name, in which case matters.
	Name string `arg:"name,label"`
	// With `"absent"`, it is dropped, unless it holds tables or other objects.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// The role that owns it. What is in it keeps its owners.
	Owner string `arg:"owner,public"`
	// Its encoding, such as `"UTF8"`.
	Encoding string `arg:"encoding,public"`
	// Its locale, such as `"en_US.UTF-8"`, which the server's machine must have.
	Locale string `arg:"locale,public"`
	// The locale that it sorts by, in place of `locale`.
	Collate string `arg:"lc_collate,public"`
	// The locale that it classifies characters by, in place of `locale`.
	Ctype string `arg:"lc_ctype,public"`
	// The database that a new one is a copy of. Without this, `template1`, or `template0` if that has another encoding or locale.
	Template string `arg:"template,public"`
	// Its default tablespace. A change moves its files, for which nobody may be connected.
	Tablespace string `arg:"tablespace,public"`
	// How many connections it takes at once, or -1 for any number.
	ConnectionLimit *resource.Signed `arg:"connection_limit"`
	// With `ensure = "absent"`, drop it whatever it holds, and end its sessions.
	Force bool `arg:"force" default:"false"`
	postgresServer
}

var _ databaseBlock = (*postgresDatabase)(nil)

func (d *postgresDatabase) Validate(resource.Known) error {
	return errors.Join(
		checkPostgresNames("name", d.Name),
		checkPostgresNameIfAny("owner", d.Owner),
		checkPostgresNameIfAny("template", d.Template),
		checkPostgresNameIfAny("tablespace", d.Tablespace),
		plainText("encoding", d.Encoding, ""),
		plainText("locale", d.Locale, ""),
		plainText("lc_collate", d.Collate, ""),
		plainText("lc_ctype", d.Ctype, ""),
		checkConnectionLimit(d.ConnectionLimit),
		d.checkConnection(),
	)
}

func (d *postgresDatabase) Relations(known resource.Known) resource.Relations {
	r := withOwner(d.relations(known, d.Ensure, pgDatabase, d.Name, ""), d.Owner)
	r.Needs = slices.Concat(r.Needs,
		databaseNeeds(pgDatabase, "", "its template", d.Template), databaseNeeds(pgTablespace, "", "its tablespace", d.Tablespace))
	for _, name := range []string{d.Locale, d.Collate, d.Ctype} {
		if name != "" {
			r.Needs = append(r.Needs, resource.Need{Thing: resource.Kind("locale").Named(normalLocale(name)), Why: "its locale"})
		}
	}
	return r
}

func (d *postgresDatabase) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	return d.plan(ctx, h, d.Ensure, func(v *postgresView) (*resource.Change, error) {
		have := v.Databases[d.Name]
		switch {
		case have != nil && v.isFresh:
			return nil, errUnforeseeable
		case d.Ensure == absent && have == nil:
			return nil, nil
		case d.Ensure == absent:
			return d.planDrop(ctx, v, have)
		}
		v.requireRoles(d.Owner)
		if d.Tablespace != "" && v.Tablespaces[d.Tablespace] == nil {
			v.missing = append(v.missing, missingThing(v.thing(pgTablespace, d.Tablespace, ""), "postgres_tablespace"))
		}
		if have == nil {
			return d.planCreate(ctx, v)
		}
		return d.planAlter(ctx, v, have)
	})
}

// fixedDifference words the first of the settings that cannot be changed in which a database differs, or returns "".
func (d *postgresDatabase) fixedDifference(ctx context.Context, v *postgresView, have *postgres.Database) (string, error) {
	if d.Encoding != "" && !strings.EqualFold(strings.ReplaceAll(d.Encoding, "-", ""), have.Encoding) {
		encoding, err := v.client.EncodingName(ctx, d.Encoding)
		switch {
		case err != nil:
			return "", err
		case encoding == "":
			return "", fmt.Errorf("PostgreSQL has no encoding %q", d.Encoding)
		case encoding != have.Encoding:
			return "encoding is " + have.Encoding + ", not " + encoding, nil
		}
	}
	if want := cmp.Or(d.Collate, d.Locale); want != "" && !sameLocale(want, have.Collate) {
		return "lc_collate is " + have.Collate + ", not " + want, nil
	}
	if want := cmp.Or(d.Ctype, d.Locale); want != "" && !sameLocale(want, have.Ctype) {
		return "lc_ctype is " + have.Ctype + ", not " + want, nil
	}
	return "", nil
}

func sameLocale(a, b string) bool {
	isC := func(name string) bool { return name == "C" || name == "POSIX" }
	return normalLocale(a) == normalLocale(b) || (isC(a) && isC(b))
}

func (d *postgresDatabase) planCreate(ctx context.Context, v *postgresView) (*resource.Change, error) {
	template := cmp.Or(d.Template, "template1")
	collate := cmp.Or(d.Collate, d.Locale)
	ctype := cmp.Or(d.Ctype, d.Locale)
	if source := v.Databases[template]; source == nil {
		v.missing = append(v.missing, missingThing(v.thing(pgDatabase, template, ""), "postgres_database"))
	} else if !v.isFresh && template != "template0" {
		difference, err := d.fixedDifference(ctx, v, source)
		switch {
		case err != nil:
			return nil, err
		case difference == "": // the server compares the spelling with the template's
			collate = ""
			ctype = ""
		case d.Template != "":
			return nil, fmt.Errorf("it cannot be a copy of %s, whose %s", showName(template), difference)
		default:
			template = "template0"
		}
	}
	v.client.Expect(postgres.Key{Database: d.Name}, postgres.Expected{Template: template, Owner: cmp.Or(d.Owner, v.Admin)})

	statement := "CREATE DATABASE " + postgres.Ident(d.Name) + " TEMPLATE " + postgres.Ident(template)
	var details []string
	for _, option := range []struct {
		keyword, value string
		quote          func(string) string
	}{
		{"owner", d.Owner, postgres.Ident},
		{"encoding", d.Encoding, postgres.Literal},
		{"lc_collate", collate, postgres.Literal},
		{"lc_ctype", ctype, postgres.Literal},
		{"tablespace", d.Tablespace, postgres.Ident},
	} {
		if option.value != "" {
			statement += " " + option.keyword + " " + option.quote(option.value)
			details = append(details, option.keyword+" "+showName(option.value))
		}
	}
	if d.ConnectionLimit != nil {
		statement += " CONNECTION LIMIT " + strconv.Itoa(int(*d.ConnectionLimit))
	}
	return v.creating(v.thing(pgDatabase, d.Name, ""), details, "", statement), nil
}

func (d *postgresDatabase) planAlter(ctx context.Context, v *postgresView, have *postgres.Database) (*resource.Change, error) {
	if have.IsInvalid() {
		return nil, errors.New(`it is invalid, since a DROP DATABASE was interrupted; finish that with ensure = "absent"`)
	}
	difference, err := d.fixedDifference(ctx, v, have)
	if err != nil {
		return nil, err
	}
	if difference != "" {
		return nil, fmt.Errorf("its %s, and PostgreSQL cannot change that; declare what it has, or dump it and restore it into a new database", difference)
	}
	var a alterations
	object := "DATABASE " + postgres.Ident(d.Name)
	if d.Tablespace != "" && d.Tablespace != have.Tablespace {
		a.add("move from the tablespace "+showName(have.Tablespace)+" to "+showName(d.Tablespace),
			"ALTER "+object+" SET TABLESPACE "+postgres.Ident(d.Tablespace))
		a.makes = append(a.makes, vacated(v.thing(pgDatabase, d.Name, "")))
	}
	a.setOwner(v.thing(pgDatabase, d.Name, ""), object, have.Owner, d.Owner)
	if d.ConnectionLimit != nil && int(*d.ConnectionLimit) != have.ConnectionLimit {
		if *d.ConnectionLimit == 0 && d.Name == v.client.MaintenanceDatabase() && !v.IsSuperuser() {
			return nil, errors.New("trueup connects to this database, so connection_limit = 0 would lock it out")
		}
		limit := strconv.Itoa(int(*d.ConnectionLimit))
		a.add("set connection_limit "+limit, "ALTER "+object+" CONNECTION LIMIT "+limit)
	}
	if a.summaries == nil {
		return nil, nil
	}
	change := v.change(strings.Join(a.summaries, ", "), "", a.statements...) // a move cannot be part of a transaction
	change.Makes = a.makes
	return change, nil
}

// vacated is what a change brings about that takes a database out of its tablespace.
func vacated(database resource.Thing) resource.Thing {
	return ("move of the " + database.Kind).Named(database.Name)
}

func (d *postgresDatabase) planDrop(ctx context.Context, v *postgresView, have *postgres.Database) (*resource.Change, error) {
	summary := "drop"
	statement := "DROP DATABASE " + postgres.Ident(d.Name)
	switch {
	case d.Name == v.client.MaintenanceDatabase():
		return nil, errors.New("trueup connects to this database, so it cannot be dropped; set connection.database to another")
	case have.IsTemplate:
		return nil, errors.New("it is marked as a template, which PostgreSQL does not drop")
	case have.IsInvalid():
	case d.Force:
		summary = "drop, with all that it holds"
		if v.Version >= 130000 {
			statement += " WITH (FORCE)"
		}
	case !have.AllowsConnections:
		return nil, errors.New("it takes no connections, so it may hold data; set force = true to drop it all the same")
	default:
		contents, err := v.client.Contents(ctx, d.Name)
		if err != nil {
			return nil, err
		}
		contents = slices.DeleteFunc(slices.Clone(contents), func(c postgres.Content) bool { return c.IsExtension })
		v.refuseLoss(d.Name, contents, "it holds %s; set force = true to drop it all the same")
	}
	thing := v.thing(pgDatabase, d.Name, "")
	change := v.dropping(thing, summary, "", statement)
	change.Makes = append(change.Makes, vacated(thing))
	return change, nil
}
