package states

import (
	"context"
	"slices"
	"strings"

	"trueup/internal/clients/postgres"
	"trueup/internal/resource"
)

// targets returns the objects that a grant is on, with the privileges that they have, or will have once an earlier block has made them.
func (g *postgresGrant) targets(ctx context.Context, v *postgresView) ([]postgres.Object, error) {
	switch g.On {
	case "database":
		return g.databaseTarget(v)
	case "tablespace":
		return g.tablespaceTargets(v), nil
	}
	source := v.source(g.Database)
	catalog, err := v.catalog(ctx, source)
	if err != nil {
		return nil, err
	}
	_, hasSchema := catalog.Schemas[g.Schema]
	if g.Schema != "" && !hasSchema {
		v.missing = append(v.missing, missingThing(v.thing(pgSchema, g.Schema, g.Database), "postgres_schema"))
	}
	switch {
	case g.CreatedBy != "":
		return g.defaultTarget(ctx, v, source)
	case g.On == "schema" && !hasSchema:
		expected, _ := v.client.Expected(postgres.Key{Database: g.Database, Schema: g.Schema})
		return []postgres.Object{g.newObject(g.Schema, expected.Owner)}, nil
	case source == "":
		return nil, errUnforeseeable
	}
	within := g.Schema
	if !g.kind().InSchema {
		within = ""
	}
	all, err := v.client.Objects(ctx, source, g.kind(), within)
	if err != nil || g.All {
		return all, err
	}
	if g.On == "schema" {
		return g.pick(v, all, []string{g.Schema}), nil
	}
	return g.pick(v, all, without(g.Objects, nil)), nil
}

// newObject is an object that has yet to be made. Its owner is "" if that is not known.
func (g *postgresGrant) newObject(name, owner string) postgres.Object {
	object := postgres.Object{Name: name, Owner: owner, SQL: postgres.Ident(name)}
	if owner != "" {
		object.ACL = g.kind().InitialACL(owner)
	}
	return object
}

func (g *postgresGrant) databaseTarget(v *postgresView) ([]postgres.Object, error) {
	have := v.Databases[g.Database]
	switch {
	case have == nil:
		v.missing = append(v.missing, missingThing(v.thing(pgDatabase, g.Database, ""), "postgres_database"))
		expected, _ := v.client.Expected(postgres.Key{Database: g.Database})
		return []postgres.Object{g.newObject(g.Database, expected.Owner)}, nil
	case v.isFresh:
		return nil, errUnforeseeable
	}
	return []postgres.Object{{Name: g.Database, Owner: have.Owner, SQL: postgres.Ident(g.Database), ACL: have.ACL}}, nil
}

func (g *postgresGrant) tablespaceTargets(v *postgresView) []postgres.Object {
	var objects []postgres.Object
	for _, name := range without(g.Objects, nil) {
		object := g.newObject(name, "")
		if have := v.Tablespaces[name]; have != nil {
			object.Owner = have.Owner
			object.ACL = have.ACL
		} else if g.Ensure == present {
			v.missing = append(v.missing, missingThing(v.thing(pgTablespace, name, ""), "postgres_tablespace"))
		}
		objects = append(objects, object)
	}
	return objects
}

// defaultTarget stands for the objects that a role will create.
func (g *postgresGrant) defaultTarget(ctx context.Context, v *postgresView, source string) ([]postgres.Object, error) {
	object := postgres.Object{Owner: g.CreatedBy}
	var err error
	if source != "" {
		object.ACL, err = v.client.DefaultACL(ctx, source, g.kind(), g.CreatedBy, g.Schema)
	} else if g.Schema == "" {
		object.ACL = g.kind().InitialACL(g.CreatedBy)
	}
	// What is set for a schema only adds to the defaults of the database, so it cannot take PostgreSQL's own away.
	isBuiltIn := slices.ContainsFunc(g.kind().InitialACL(g.CreatedBy), func(e postgres.Entry) bool { return e.Grantee == g.Role })
	if g.Ensure == absent && g.Schema != "" && g.Role == postgres.Public && isBuiltIn {
		return nil, resource.BadArg("schema", "PUBLIC has this by default in the whole database, which a schema cannot take back; leave schema out")
	}
	return []postgres.Object{object}, err
}

// pick returns the named objects. One that does not exist is required, unless the privileges are to be absent.
func (g *postgresGrant) pick(v *postgresView, all []postgres.Object, names []string) []postgres.Object {
	var picked []postgres.Object
	for _, name := range names {
		before := len(picked)
		stem, _, _ := strings.Cut(name, "(")
		var namesakes []string
		for _, object := range all {
			if object.Name == name || (object.Signature != "" && sameSignature(object.Signature, name)) {
				picked = append(picked, object)
			} else if object.Name == stem && object.Signature != "" {
				namesakes = append(namesakes, object.Signature)
			}
		}
		if len(picked) > before || (g.Ensure == absent && namesakes == nil) {
			continue
		}
		thing := v.thing(resource.Kind("PostgreSQL "+g.On), name, g.Database)
		problem := "the " + thing.String() + " does not exist"
		if g.kind().InSchema {
			problem += " in the schema " + showName(g.Schema)
		}
		if namesakes != nil { // the types may only be spelled differently, so even a revocation cannot pass
			problem += "; there is " + strings.Join(namesakes, ", ")
		}
		v.missing = append(v.missing, resource.Requirement{Thing: thing, Problem: problem})
		unknown := g.newObject(name, "")
		if g.Ensure == absent {
			_, revoked := g.wanted(v.Version)
			unknown.ACL = []postgres.Entry{{Grantee: g.Role, Privilege: revoked[0]}}
		}
		picked = append(picked, unknown)
	}
	return picked
}

func sameSignature(a, b string) bool {
	return strings.ReplaceAll(a, ", ", ",") == strings.ReplaceAll(b, ", ", ",")
}

// privilegeDifference is what must be done to one role's privileges.
type privilegeDifference struct {
	grant                []string
	revoke, revokeOption []postgres.Entry
}

// comparePrivileges looks only at what has been granted to the role itself, and not at what it has through another.
func comparePrivileges(acl []postgres.Entry, role string, granted, revoked []string, option *bool) privilegeDifference {
	var d privilegeDifference
	var held []string
	for _, e := range acl {
		if e.Grantee != role {
			continue
		}
		if e.Column == "" && (e.Grantable || option == nil || !*option) {
			held = append(held, e.Privilege)
		}
		if slices.Contains(revoked, e.Privilege) {
			d.revoke = append(d.revoke, e)
		} else if e.Grantable && option != nil && !*option && slices.Contains(granted, e.Privilege) {
			d.revokeOption = append(d.revokeOption, e)
		}
	}
	if lacking := without(granted, held); len(lacking) > 0 {
		d.grant = lacking
	}
	return d
}

func (d *privilegeDifference) isEmpty() bool {
	return d.grant == nil && d.revoke == nil && d.revokeOption == nil
}

func (d *privilegeDifference) add(other privilegeDifference) {
	d.grant = append(d.grant, other.grant...)
	d.revoke = append(d.revoke, other.revoke...)
	d.revokeOption = append(d.revokeOption, other.revokeOption...)
}

func (d *privilegeDifference) summary(option *bool) string {
	var parts []string
	if d.grant != nil {
		part := "grant " + strings.Join(without(d.grant, nil), ", ")
		if option != nil && *option {
			part += " with grant option"
		}
		parts = append(parts, part)
	}
	if d.revoke != nil {
		parts = append(parts, "revoke "+spellPrivileges(d.revoke))
	}
	if d.revokeOption != nil {
		parts = append(parts, "revoke the grant option for "+spellPrivileges(d.revokeOption))
	}
	return strings.Join(parts, " and ")
}

func spellPrivileges(entries []postgres.Entry) string {
	var words []string
	for _, e := range entries {
		if e.Column != "" {
			e.Privilege += " (" + showName(e.Column) + ")"
		}
		words = append(words, e.Privilege)
	}
	return strings.Join(without(words, nil), ", ")
}

func privilegesOf(entries []postgres.Entry) []string {
	var names []string
	for _, e := range entries {
		names = append(names, e.Privilege)
	}
	return without(names, nil)
}
