package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"trueup/internal/clients/mysql"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// Privileges of a MariaDB account on a database, a table or the whole server.
//
// The account's other privileges are kept, unless `exclusive` is set. It takes one of `database`, `database_pattern`
// and `global`. See [Databases](databases.md).
//
//	mysql_user "shop" { password = "correct horse" }
//	mysql_database "shop" {}
//
//	mysql_grant "shop" {
//	  user       = "shop"
//	  database   = "shop"
//	  privileges = ["SELECT", "INSERT", "UPDATE", "DELETE"]
//	}
type mysqlGrant struct {
	// With `"absent"`, the privileges are revoked.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// The user that has them.
	User string `arg:"user,early,required"`
	// The host of its account.
	Host string `arg:"host,early" default:"localhost"`
	// Such as `["SELECT", "INSERT"]`, or `"ALL"`.
	Privileges resource.Strings `arg:"privileges,early,required"`
	// The one database that they are on. `_` and `%` are no wildcards here.
	Database string `arg:"database,early"`
	// The table or view of `database` that they are on, which must exist.
	Table string `arg:"table,early"`
	// The databases that they are on, with `_` and `%` as wildcards, and `\` to escape those.
	DatabasePattern string `arg:"database_pattern,early"`
	// Grant them on the whole server, as `*.*`.
	Global bool `arg:"global,early" default:"false"`
	// Whether the user may grant its privileges at this level to others. Without this, that is left as it is.
	GrantOption *bool `arg:"grant_option,early"`
	// Revoke the user's other privileges at this level.
	Exclusive bool `arg:"exclusive,early" default:"false"`
	mysqlServer
}

var _ databaseBlock = (*mysqlGrant)(nil)

func (g *mysqlGrant) account() mysql.Account { return mysql.Account{User: g.User, Host: g.Host} }

func (g *mysqlGrant) level() mysql.Level {
	if g.Table != "" {
		return mysql.Level{Database: g.Database, Table: g.Table}
	}
	return mysql.Level{Database: cmp.Or(g.DatabasePattern, mysql.Exactly(g.Database))}
}

func (g *mysqlGrant) Validate(resource.Known) error {
	g.Host = strings.ToLower(g.Host) // as the server does
	written := slices.DeleteFunc(slices.Clone(g.Privileges), func(name string) bool { return strings.EqualFold(name, "USAGE") })
	privileges, err := canonicalPrivileges(written, g.level().Privileges(), mysql.Aliases())
	errs := []error{
		err,
		checkMySQLName("user", g.User, maxMySQLUser),
		checkMySQLHost(g.Host),
		checkMySQLName("database", g.Database, maxMySQLName),
		checkMySQLName("table", g.Table, maxMySQLName),
		checkMySQLName("database_pattern", g.DatabasePattern, maxMySQLName),
		atMostOne(given{"database", g.Database != ""}, given{"database_pattern", g.DatabasePattern != ""}, given{"global", g.Global}),
		g.checkConnection(),
	}
	switch {
	case g.Database == "" && g.Table != "":
		errs = append(errs, resource.BadArg("table", "it needs database"))
	case g.Database == "" && g.DatabasePattern == "" && !g.Global:
		errs = append(errs, errors.New("it needs one of database, database_pattern and global"))
	case g.Database == "*" || g.Table == "*":
		errs = append(errs, errors.New("* is no wildcard here; write global = true for every database, and leave table out for every table"))
	case len([]rune(g.level().Database)) > maxMySQLName && g.Database != "":
		errs = append(errs, resource.BadArg("database", `a grant holds at most %d characters of it, and _, %% and \ count twice`, maxMySQLName))
	}
	if len(g.Privileges) == 0 && !g.Exclusive && g.GrantOption == nil {
		errs = append(errs, resource.BadArg("privileges", "it cannot be empty"))
	}
	g.Privileges = privileges
	return errors.Join(errs...)
}

// wanted returns the privileges that the account must have and those that it must not, among all that there are.
func (g *mysqlGrant) wanted(all []string) (granted, revoked []string) {
	return splitPrivileges(g.Privileges, all, g.Ensure, g.Exclusive)
}

// option says whether the account is to have the grant option. It is nil if that is left as it is.
func (g *mysqlGrant) option() *bool {
	switch {
	case g.Ensure == present:
		return g.GrantOption
	case slices.Contains(g.Privileges, allPrivileges), g.GrantOption != nil && *g.GrantOption:
		return new(false)
	}
	return nil
}

func (g *mysqlGrant) Relations(known resource.Known) resource.Relations {
	r := resource.Relations{Removal: g.Ensure == absent, Needs: slices.Concat(
		mysqlProduct().needs(),
		g.connectionNeeds(),
		databaseNeeds(mariaUser, "", "its user", accountName(g.account())),
		databaseNeeds(mariaDatabase, "", "its database", g.Database),
	)}
	if g.Global {
		r.Offers = []resource.Thing{mysqlProduct().login(g.User)}
	}
	if known.IsLate("connection") {
		return r
	}
	target := g.level().SQL() + " for " + g.thing(mariaUser, accountName(g.account())).Name
	granted, revoked := g.wanted(g.level().Privileges())
	r.Claims = privilegeClaims(mariaPrivilege, target, granted, revoked)
	if option := g.option(); option != nil {
		r.Claims = append(r.Claims, grantOptionClaim(mariaPrivilege.Named("on "+target), *option))
	}
	return r
}

func (g *mysqlGrant) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	return g.plan(ctx, h, func(v *mysqlView) (*resource.Change, error) {
		switch {
		case v.isFresh && comesWithServer(g.account()):
			return nil, errUnforeseeable
		case v.Users[g.account()] != nil:
		case g.Ensure == absent:
			return nil, nil
		default:
			v.missing = append(v.missing, missingThing(g.thing(mariaUser, accountName(g.account())), "mysql_user"))
		}
		if lacking := without(g.Privileges, append(slices.Clip(v.Privileges), allPrivileges)); len(lacking) > 0 {
			return nil, fmt.Errorf("this version of MariaDB has no privilege %s", lacking[0])
		}
		a, err := g.planLevels(v)
		switch {
		case err != nil:
			return nil, err
		case a.summaries == nil && v.missing != nil:
			return nil, errUnforeseeable
		case a.summaries == nil:
			return nil, nil
		}
		if err := g.requireTable(ctx, v); err != nil {
			return nil, err
		}
		change := v.change(strings.Join(a.summaries, ", and "), a.statements...)
		change.Makes = []resource.Thing{mysqlProduct().login(g.User)}
		return change, nil
	})
}

// planLevels works out the statements. For one database, they must allow for the patterns that match it.
func (g *mysqlGrant) planLevels(v *mysqlView) (*alterations, error) {
	a := &alterations{}
	level := mysql.Level{Database: v.stored(g.level().Database), Table: v.stored(g.Table)}
	have := v.Grant(g.account(), level)
	want := g.applyTo(v, have)
	if g.Database == "" || g.Table != "" {
		return a, g.alter(v, a, level, have, want)
	}
	// A grant that was written by hand seldom escapes the _ in a name, and is meant for the same database.
	unescaped := mysql.Level{Database: v.stored(g.Database)}
	emptied := []string{level.Database}
	if old := v.Grant(g.account(), unescaped); unescaped != level && !old.IsEmpty() {
		kept := g.applyTo(v, old)
		kept.Privileges = slices.DeleteFunc(kept.Privileges, func(name string) bool { return !slices.Contains(old.Privileges, name) })
		kept.Grantable = kept.Grantable && old.Grantable
		if err := g.alter(v, a, unescaped, old, kept); err != nil {
			return a, err
		}
		if kept.IsEmpty() {
			emptied = append(emptied, unescaped.Database)
		} else if have.IsEmpty() && sameGrant(kept, g.applyTo(v, old)) {
			return a, nil
		}
	}
	// A grant takes the place of a pattern for this database, so it must go on giving what that does.
	pattern := v.Wildcard(g.account(), v.stored(g.Database), emptied...)
	wide := v.Grant(g.account(), mysql.Level{Database: pattern})
	if pattern == unescaped.Database { // that has been dealt with
		wide = g.applyTo(v, wide)
	}
	if pattern != "" && have.IsEmpty() && (g.Ensure == present || !sameGrant(wide, g.applyTo(v, wide))) {
		want = g.applyTo(v, wide)
	}
	if pattern != "" && want.IsEmpty() && (len(emptied) > 1 || !have.IsEmpty() || !sameGrant(wide, g.applyTo(v, wide))) {
		return a, fmt.Errorf("with no privilege left on the database itself, %s would have %s on it by the pattern %q; revoke that with database_pattern first",
			accountName(g.account()), firstFew(wide.Privileges), pattern)
	}
	return a, g.alter(v, a, level, have, want)
}

func sameGrant(a, b mysql.Grant) bool {
	return a.Grantable == b.Grantable && slices.Equal(without(a.Privileges, nil), without(b.Privileges, nil))
}

// applyTo returns a grant as the block would leave it.
func (g *mysqlGrant) applyTo(v *mysqlView, have mysql.Grant) mysql.Grant {
	all := slices.DeleteFunc(g.level().Privileges(), func(name string) bool { return !slices.Contains(v.Privileges, name) })
	granted, revoked := g.wanted(all)
	want := mysql.Grant{Privileges: without(slices.Concat(have.Privileges, granted), revoked), Grantable: have.Grantable}
	if option := g.option(); option != nil {
		want.Grantable = *option
	}
	return want
}

// alter adds the statements that turn one grant into another.
func (g *mysqlGrant) alter(v *mysqlView, a *alterations, level mysql.Level, have, want mysql.Grant) error {
	add := without(want.Privileges, have.Privileges)
	remove := without(have.Privileges, want.Privileges)
	if want.Grantable && !have.Grantable {
		add = append(add, "GRANT OPTION")
	}
	if have.Grantable && !want.Grantable {
		remove = append(remove, "GRANT OPTION")
	}
	if len(remove) > 0 && g.account() == v.Admin && (level.Database == "" || level.Database == "mysql") {
		return fmt.Errorf("trueup connects as %s, and could not grant %s back; give this block a connection as another user",
			accountName(v.Admin), firstFew(remove))
	}
	on := " on " + strings.NewReplacer("\n", `\n`, "\r", `\r`).Replace(level.SQL())
	if len(add) > 0 {
		a.add("grant "+g.words(add, present)+on, "GRANT "+strings.Join(add, ", ")+" ON "+level.SQL()+" TO "+g.account().SQL())
	}
	if len(remove) > 0 {
		a.add("revoke "+g.words(remove, absent)+on, "REVOKE "+strings.Join(remove, ", ")+" ON "+level.SQL()+" FROM "+g.account().SQL())
	}
	return nil
}

// words shortens a long list of privileges that the block has written as ALL.
func (g *mysqlGrant) words(privileges []string, ensure string) string {
	const long = 5
	if g.Ensure != ensure || !slices.Contains(g.Privileges, allPrivileges) || len(privileges) < long {
		return strings.Join(privileges, ", ")
	}
	if slices.Contains(privileges, "GRANT OPTION") {
		return "ALL, GRANT OPTION"
	}
	return allPrivileges
}

func (g *mysqlGrant) requireTable(ctx context.Context, v *mysqlView) error {
	if g.Table == "" || g.Ensure == absent {
		return nil
	}
	if !v.isFresh {
		contents, err := v.client.Contents(ctx, v.stored(g.Database))
		isIt := func(o mysql.Object) bool {
			return o.Name == v.stored(g.Table) && (o.Kind == "table" || o.Kind == "view")
		}
		if err != nil || slices.ContainsFunc(contents, isIt) {
			return err
		}
	}
	thing := databaseThing("MariaDB table", g.Table, g.Database, g.server())
	v.missing = append(v.missing, resource.Requirement{Thing: thing, Problem: "the " + thing.String() + " does not exist"})
	return nil
}
