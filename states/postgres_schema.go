package states

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"trueup/internal/clients/postgres"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// A schema in a PostgreSQL database.
//
// See [Databases](databases.md).
//
//	postgres_database "shop" {}
//
//	postgres_schema "billing" {
//	  database = "shop"
//	}
type postgresSchema struct {
	// The schema's name, in which case matters.
	Name string `arg:"name,label"`
	// With `"absent"`, it is dropped, unless something is in it.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// The database that it is in.
	Database string `arg:"database,early,required"`
	// The role that owns it. What is in it keeps its owners.
	Owner string `arg:"owner,public"`
	// Give `owner` only to a new schema.
	KeepOwner bool `arg:"keep_owner" default:"false"`
	// With `ensure = "absent"`, drop it with all that is in it, and all that depends on that.
	Force bool `arg:"force" default:"false"`
	postgresServer
}

var _ databaseBlock = (*postgresSchema)(nil)

func (s *postgresSchema) Validate(resource.Known) error {
	if strings.HasPrefix(s.Name, "pg_") || s.Name == "information_schema" {
		return resource.BadArg("name", "PostgreSQL reserves information_schema, and the names that start with pg_")
	}
	return errors.Join(
		checkPostgresNames("name", s.Name), checkPostgresNames("database", s.Database), checkPostgresNameIfAny("owner", s.Owner), s.checkConnection())
}

func (s *postgresSchema) Relations(known resource.Known) resource.Relations {
	return withOwner(s.relations(known, s.Ensure, pgSchema, s.Name, s.Database), s.Owner)
}

func (s *postgresSchema) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	return s.plan(ctx, h, s.Ensure, func(v *postgresView) (*resource.Change, error) {
		if s.Ensure == absent && !v.willHave(s.Database) {
			return nil, nil
		}
		source := v.source(s.Database)
		catalog, err := v.catalog(ctx, source)
		if err != nil {
			return nil, err
		}
		owner, exists := catalog.Schemas[s.Name]
		if s.Ensure == absent {
			if !exists {
				return nil, nil
			}
			return s.planDrop(ctx, v, source)
		}
		if exists && s.KeepOwner && source == s.Database {
			return nil, nil
		}
		v.requireRoles(s.Owner)
		thing := v.thing(pgSchema, s.Name, s.Database)
		object := "SCHEMA " + postgres.Ident(s.Name)
		if !exists {
			v.client.Expect(postgres.Key{Database: s.Database, Schema: s.Name}, postgres.Expected{Owner: cmp.Or(s.Owner, v.Admin)})
		}
		switch {
		case !exists && s.Owner == "":
			return v.creating(thing, nil, s.Database, "CREATE "+object), nil
		case !exists:
			return v.creating(thing, []string{"owner " + showName(s.Owner)}, s.Database, "CREATE "+object+" AUTHORIZATION "+postgres.Ident(s.Owner)), nil
		case source != s.Database && (source == "" || s.Owner == "" || s.Owner == owner || s.KeepOwner):
			return nil, errUnforeseeable
		}
		var a alterations
		a.setOwner(thing, object, owner, s.Owner)
		return v.altering(s.Database, a), nil
	})
}

func (s *postgresSchema) planDrop(ctx context.Context, v *postgresView, source string) (*resource.Change, error) {
	thing := v.thing(pgSchema, s.Name, s.Database)
	statement := "DROP SCHEMA " + postgres.Ident(s.Name)
	if s.Force {
		return v.dropping(thing, "drop, with all that is in it", s.Database, statement+" CASCADE"), nil
	}
	if source != "" {
		contents, err := v.client.Contents(ctx, source)
		if err != nil {
			return nil, err
		}
		catalog, err := v.client.Catalog(ctx, source)
		if err != nil {
			return nil, err
		}
		contents = slices.DeleteFunc(slices.Clone(contents), func(c postgres.Content) bool {
			if extension := catalog.Extensions[c.Extension]; c.IsExtension && extension != nil {
				return extension.Schema != s.Name
			}
			return c.Schema != s.Name
		})
		v.refuseLoss(s.Database, contents, "it holds %s; set force = true to drop it all the same")
	}
	return v.dropping(thing, "drop", s.Database, statement), nil
}
