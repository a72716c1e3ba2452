package states

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"trueup/internal/clients/mysql"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// A MariaDB database.
//
// Its character set and collation are the defaults for new tables; a change converts none. See [Databases](databases.md).
//
//	mysql_database "shop" {
//	  character_set = "utf8mb4"
//	}
type mysqlDatabase struct {
	// The database's name.
	Name string `arg:"name,label"`
	// With `"absent"`, it is dropped, unless it holds tables, routines or events. Grants on it stay.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// Its character set.
	CharacterSet string `arg:"character_set,public"`
	// Its collation, such as `"utf8mb4_unicode_ci"`.
	Collation string `arg:"collation,public"`
	// With `ensure = "absent"`, drop it whatever it holds.
	Force bool `arg:"force" default:"false"`
	mysqlServer
}

var _ databaseBlock = (*mysqlDatabase)(nil)

var mysqlCharsetName = lazy.Regexp(`^\w*$`)

func (d *mysqlDatabase) Validate(resource.Known) error {
	errs := []error{checkMySQLName("name", d.Name, maxMySQLName), d.checkConnection()}
	if d.Name == "" || slices.Contains([]string{"mysql", "sys", "information_schema", "performance_schema"}, strings.ToLower(d.Name)) {
		errs = append(errs, resource.BadArg("name", "it cannot be empty, or one of the server's own databases"))
	}
	if !mysqlCharsetName().MatchString(d.CharacterSet) {
		errs = append(errs, resource.BadArg("character_set", `it must be a name such as "utf8mb4"`))
	}
	if !mysqlCharsetName().MatchString(d.Collation) {
		errs = append(errs, resource.BadArg("collation", `it must be a name such as "utf8mb4_unicode_ci"`))
	}
	return errors.Join(errs...)
}

func (d *mysqlDatabase) Relations(known resource.Known) resource.Relations {
	r := d.relations(known, d.Ensure, mariaDatabase, d.Name)
	if d.Ensure == absent {
		r.Needs = append(r.Needs, resource.Need{Thing: removalsOf(mariaUser), Why: "may hold what runs as the user"})
	}
	return r
}

func (d *mysqlDatabase) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	return d.plan(ctx, h, func(v *mysqlView) (*resource.Change, error) {
		have := v.Databases[v.stored(d.Name)]
		switch {
		case d.Ensure == absent && have == nil:
			return nil, nil
		case d.Ensure == absent:
			return d.planDrop(ctx, v)
		case have != nil && d.matches(have):
			return nil, nil
		}
		var details []string
		statement := " DATABASE " + mysql.Ident(d.Name)
		if d.CharacterSet != "" {
			details = append(details, "character_set "+d.CharacterSet)
			statement += " CHARACTER SET " + mysql.Ident(d.CharacterSet)
		}
		if d.Collation != "" {
			details = append(details, "collation "+d.Collation)
			statement += " COLLATE " + mysql.Ident(d.Collation)
		}
		if have != nil {
			return v.change("set "+strings.Join(details, ", ")+" for new tables, in place of "+have.Collation, "ALTER"+statement), nil
		}
		change := v.change(creation(details), "CREATE"+statement)
		change.Makes = []resource.Thing{d.thing(mariaDatabase, d.Name)}
		return change, nil
	})
}

func (d *mysqlDatabase) matches(have *mysql.Database) bool {
	// utf8 is the older name of utf8mb3. The newer collations can be written without their character set.
	canonical := func(name string) string { return strings.Replace(strings.ToLower(name)+"_", "utf8_", "utf8mb3_", 1) }
	collation := canonical(have.Collation)
	return (d.CharacterSet == "" || canonical(d.CharacterSet) == canonical(have.CharacterSet)) &&
		(d.Collation == "" || canonical(d.Collation) == collation || canonical(have.CharacterSet+"_"+d.Collation) == collation)
}

func (d *mysqlDatabase) planDrop(ctx context.Context, v *mysqlView) (*resource.Change, error) {
	change := v.change("drop", "DROP DATABASE "+mysql.Ident(d.Name))
	change.Makes = []resource.Thing{endOf(d.thing(mariaDatabase, d.Name))}
	if d.Force {
		change.Summary = "drop, with all that it holds"
		return change, nil
	}
	// information_schema leaves out what we have no privilege on.
	if !slices.Contains(v.Grant(v.Admin, mysql.Level{}).Privileges, "SELECT") {
		return nil, errors.New("it may hold tables that the connection's user cannot see without SELECT on *.*; set force = true to drop it all the same")
	}
	contents, err := v.client.Contents(ctx, v.stored(d.Name))
	if err != nil {
		return nil, err
	}
	if len(contents) > 0 {
		return nil, fmt.Errorf("it holds %s; set force = true to drop it all the same", firstFew(mysql.Describe(contents)))
	}
	return change, nil
}
