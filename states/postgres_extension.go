package states

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"trueup/internal/clients/postgres"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// An extension in a PostgreSQL database.
//
// Its files must be on the server, usually from a package. See [Databases](databases.md).
//
//	postgres_database "shop" {}
//
//	postgres_extension "pg_trgm" {
//	  database = "shop"
//	}
type postgresExtension struct {
	// The extension's name.
	Name string `arg:"name,label"`
	// With `"absent"`, it is dropped, unless something uses it or it has tables.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// The database that it is in.
	Database string `arg:"database,early,required"`
	// The schema that holds its objects. Without this, a new one goes where `CREATE EXTENSION` would put it.
	Schema string `arg:"schema,public"`
	// The version to create or update to. Without this, a new one has the default version, and is never updated.
	Version string `arg:"version,public,quoted"`
	// Also create the extensions that it requires.
	Cascade bool `arg:"cascade" default:"false"`
	// With `ensure = "absent"`, drop it with its tables, and with the columns, indexes and all else that use it.
	Force bool `arg:"force" default:"false"`
	postgresServer
}

var _ databaseBlock = (*postgresExtension)(nil)

func (e *postgresExtension) Validate(resource.Known) error {
	return errors.Join(
		checkPostgresNames("name", e.Name),
		checkPostgresNames("database", e.Database),
		checkPostgresNameIfAny("schema", e.Schema),
		plainText("version", e.Version, ""),
		e.checkConnection(),
	)
}

func (e *postgresExtension) Relations(known resource.Known) resource.Relations {
	r := e.relations(known, e.Ensure, pgExtension, e.Name, e.Database)
	r.Needs = append(r.Needs, databaseNeeds(pgSchema, e.Database, "its schema", e.Schema)...)
	if e.Ensure == present {
		r.Offers = append(r.Offers, extensionsIn(e.Database))
	}
	return r
}

// extensionsIn is what the extensions of a database offer, and the grants on its objects come after.
func extensionsIn(database string) resource.Thing {
	return resource.Kind("PostgreSQL extensions in").Named(database)
}

func (e *postgresExtension) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	return e.plan(ctx, h, e.Ensure, func(v *postgresView) (*resource.Change, error) {
		if e.Ensure == absent && !v.willHave(e.Database) {
			return nil, nil
		}
		source := v.source(e.Database)
		catalog, err := v.catalog(ctx, source)
		if err != nil {
			return nil, err
		}
		have := catalog.Extensions[e.Name]
		switch {
		case e.Ensure == absent && have == nil:
			return nil, nil
		case e.Ensure == absent:
			return e.planDrop(ctx, v, source)
		case have != nil && source != e.Database:
			return nil, errUnforeseeable
		}
		if _, exists := catalog.Schemas[e.Schema]; e.Schema != "" && !exists {
			v.missing = append(v.missing, missingThing(v.thing(pgSchema, e.Schema, e.Database), "postgres_schema"))
		}
		if have == nil || (e.Version != "" && e.Version != have.Version) {
			if err := e.requireFiles(ctx, v, catalog); err != nil {
				return nil, err
			}
		}
		if have == nil {
			return e.planCreate(v), nil
		}
		return e.planAlter(v, have)
	})
}

// requireFiles notes that the server lacks the extension or its version, or the database an extension that it requires.
func (e *postgresExtension) requireFiles(ctx context.Context, v *postgresView, database *postgres.Catalog) error {
	if v.isFresh {
		return nil
	}
	catalog, err := v.client.Catalog(ctx, v.client.MaintenanceDatabase())
	if err != nil {
		return err
	}
	files := ("package of the " + pgExtension).Named(showName(e.Name))
	switch available := catalog.Available[e.Name]; {
	case available == nil:
		v.missing = append(v.missing, resource.Requirement{Thing: files, Problem: "the server has no such extension; declare the package that brings it"})
	case e.Version != "" && !slices.Contains(available.Versions, e.Version):
		problem := "the server has no version " + e.Version + " of it, but only " + strings.Join(available.Versions, ", ")
		v.missing = append(v.missing, resource.Requirement{Thing: files, Problem: problem})
	case e.Version == "" && !e.Cascade:
		for _, name := range available.Requires {
			if database.Extensions[name] == nil {
				problem := "it requires the extension " + showName(name) + "; declare that before it, or set cascade = true"
				v.missing = append(v.missing, resource.Requirement{Thing: v.thing(pgExtension, name, e.Database), Problem: problem})
			}
		}
	}
	return nil
}

func (e *postgresExtension) planCreate(v *postgresView) *resource.Change {
	statement := "CREATE EXTENSION " + postgres.Ident(e.Name)
	var details []string
	if e.Schema != "" {
		statement += " SCHEMA " + postgres.Ident(e.Schema)
		details = append(details, "schema "+showName(e.Schema))
	}
	if e.Version != "" {
		statement += " VERSION " + postgres.Literal(e.Version)
		details = append(details, "version "+e.Version)
	}
	if e.Cascade {
		statement += " CASCADE"
	}
	// The database's own search path picks the schema. The extension's script runs with one of its own.
	change := v.creating(v.thing(pgExtension, e.Name, e.Database), details, e.Database, "RESET search_path", statement)
	change.Opaque = true // that script may make what later blocks name, such as a view or a schema
	return change
}

func (e *postgresExtension) planAlter(v *postgresView, have *postgres.Extension) (*resource.Change, error) {
	var a alterations
	alter := "ALTER EXTENSION " + postgres.Ident(e.Name)
	if e.Version != "" && e.Version != have.Version {
		a.add("update "+have.Version+" -> "+e.Version, alter+" UPDATE TO "+postgres.Literal(e.Version))
	}
	if e.Schema != "" && e.Schema != have.Schema {
		if !have.Relocatable {
			return nil, fmt.Errorf("it is in the schema %s, and this extension cannot be moved", showName(have.Schema))
		}
		a.add("move from the schema "+showName(have.Schema)+" to "+showName(e.Schema), alter+" SET SCHEMA "+postgres.Ident(e.Schema))
	}
	return v.altering(e.Database, a), nil
}

func (e *postgresExtension) planDrop(ctx context.Context, v *postgresView, source string) (*resource.Change, error) {
	thing := v.thing(pgExtension, e.Name, e.Database)
	statement := "DROP EXTENSION " + postgres.Ident(e.Name)
	if e.Force {
		return v.dropping(thing, "drop, with all that uses it", e.Database, statement+" CASCADE"), nil
	}
	if source != "" {
		dependants, err := v.client.Dependants(ctx, source, e.Name)
		if err != nil {
			return nil, err
		}
		v.refuseLoss(e.Database, dependants, "%s would go with it; set force = true to drop it all the same")
	}
	return v.dropping(thing, "drop", e.Database, statement), nil
}
