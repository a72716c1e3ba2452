package states

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"trueup/internal/clients/dbserver"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// databaseProduct is what the types of one database server need to know of its installation.
type databaseProduct struct {
	name string
	// units are the stems of its services, with the usual one first. The same goes for packages.
	units, packages []string
	// dataDirs are where its packages keep their data.
	dataDirs []string
}

// needs puts a block after the server's package and service, if they are declared.
func (p databaseProduct) needs() []resource.Need {
	var needs []resource.Need
	for _, name := range p.packages {
		needs = append(needs, resource.Need{Thing: resource.Package.Named(name), Why: "package of its server", Weak: true})
	}
	for _, stem := range p.units {
		needs = append(needs, resource.Need{Thing: resource.Unit.Named(stem + ".service"), Why: "service of its server", Weak: true})
	}
	return needs
}

// hasData reports whether a server has ever been set up on this machine.
func (p databaseProduct) hasData(h *host.Reader) bool {
	return slices.ContainsFunc(p.dataDirs, func(dir string) bool {
		exists, err := h.Exists(dir)
		return exists || err != nil
	})
}

// notInstalled is the requirement of a block whose client program is missing.
func (p databaseProduct) notInstalled(declared resource.Declared, program string) []resource.Requirement {
	thing := resource.Package.Named(p.packages[0])
	for _, name := range p.packages {
		if claimant, ok := declared.Claimant(resource.Package.Named(name)); ok && !claimant.Removal {
			thing = resource.Package.Named(name)
			break
		}
	}
	return []resource.Requirement{{Thing: thing, Problem: program + " is not installed; declare the package " + p.packages[0] + ", or that of its client"}}
}

// planUnseen is the plan of a block whose server could not be read. If the server is only down, an
// earlier block may start it.
func (p databaseProduct) planUnseen(declared resource.Declared, err error) ([]resource.Change, error) {
	if _, isDown := errors.AsType[*dbserver.DownError](err); !isDown {
		return nil, err
	}
	thing := resource.Unit.Named(p.units[0] + ".service")
	for unit, claimant := range declared.All(resource.Unit) {
		isOurs := slices.ContainsFunc(p.units, func(stem string) bool { return strings.HasPrefix(unit.Name, stem) })
		if isOurs && !claimant.Removal && unit.Name != p.units[0]+".service" {
			thing = unit
		}
	}
	return p.awaitServer([]resource.Requirement{{Thing: thing, Problem: err.Error()}}), nil
}

func (p databaseProduct) awaitServer(missing []resource.Requirement) []resource.Change {
	return []resource.Change{{Summary: "compare with the server", DeferReason: p.name + " cannot be asked yet", Missing: missing}}
}

// databaseThing names something of a server, for a plan's forecast and for conflicts. within is its database, if it has one.
func databaseThing(kind resource.Kind, name, within, server string) resource.Thing {
	text := strconv.Quote(name)
	if within != "" {
		text += " in " + strconv.Quote(within)
	}
	if server != "" {
		text += " at " + server
	}
	return kind.Named(text)
}

// endOf is what the removal of a thing brings about, for the removals that cannot be made before it.
func endOf(thing resource.Thing) resource.Thing {
	return resource.Kind("removal of the " + thing.Kind).Named(thing.Name)
}

// missingThing is the requirement that something of a server exists.
func missingThing(thing resource.Thing, blockType string) resource.Requirement {
	return resource.Requirement{Thing: thing, Problem: "the " + thing.String() + " does not exist; declare it with " + blockType}
}

// databaseRelations are those of a block that owns one thing of a server. Order goes by the name alone, as
// anywhere has it, since the server may be late.
func databaseRelations(p databaseProduct, known resource.Known, ensure string, thing, anywhere resource.Thing) resource.Relations {
	r := resource.Relations{Offers: []resource.Thing{anyServer(anywhere)}, Needs: p.needs(), Removal: ensure == absent}
	if !known.IsLate("connection") {
		r.Claims = []resource.Claim{{Thing: thing}}
	}
	return r
}

func anyServer(thing resource.Thing) resource.Thing { return ("any " + thing.Kind).Named(thing.Name) }

// databaseNeeds puts a block after those that declare the named things. An empty name is left out.
func databaseNeeds(kind resource.Kind, within, why string, names ...string) []resource.Need {
	var needs []resource.Need
	for _, name := range names {
		if name != "" {
			needs = append(needs, resource.Need{Thing: anyServer(databaseThing(kind, name, within, "")), Why: why})
		}
	}
	return needs
}

// firstFew words the start of a long list.
func firstFew(items []string) string {
	const shown = 3
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}

// showName quotes a name that would not read as one word.
func showName(name string) string {
	if name == "" || strings.ContainsFunc(name, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("_-.", c) }) {
		return strconv.Quote(name)
	}
	return name
}

// creation words the change that creates something with the given details.
func creation(details []string) string {
	if len(details) == 0 {
		return "create"
	}
	return "create (" + strings.Join(details, ", ") + ")"
}

// checkPassword refuses a password that is given and cannot be one.
func checkPassword(arg string, password *string) error {
	if password != nil && (*password == "" || strings.ContainsRune(*password, 0)) {
		return resource.BadArg(arg, "it cannot be empty, or hold a NUL character")
	}
	return nil
}

func checkConnection(port int, texts ...string) error {
	if port > 65535 {
		return resource.BadArg("connection", "port: it must be a number from 1 to 65535")
	}
	if strings.ContainsRune(strings.Join(texts, ""), 0) {
		return resource.BadArg("connection", "it cannot hold a NUL character")
	}
	return nil
}

// allPrivileges stands for every privilege that a kind of object has.
const allPrivileges = "ALL"

// canonicalPrivileges returns a list of privileges in upper case and without aliases, or just allPrivileges.
func canonicalPrivileges(written, valid []string, aliases map[string]string) ([]string, error) {
	var privileges []string
	for _, text := range written {
		name := strings.ToUpper(strings.Join(strings.Fields(text), " "))
		if alias, ok := aliases[name]; ok {
			name = alias
		}
		if name == "ALL PRIVILEGES" {
			name = allPrivileges
		}
		if name != allPrivileges && !slices.Contains(valid, name) {
			return nil, resource.BadArg("privileges", "%q is no privilege of such an object, which has ALL, %s.%s",
				text, strings.Join(valid, ", "), diag.Suggest(name, valid))
		}
		privileges = append(privileges, name)
	}
	if slices.Contains(privileges, allPrivileges) {
		return []string{allPrivileges}, nil
	}
	return without(privileges, nil), nil
}

// privilegeClaims lets many blocks grant on one object, and makes a conflict of a privilege that one grants and another revokes.
func privilegeClaims(kind resource.Kind, object string, granted, revoked []string) []resource.Claim {
	var claims []resource.Claim
	for _, privilege := range granted {
		claims = append(claims, resource.Claim{Thing: kind.Named(privilege + " on " + object), Terms: "granted"})
	}
	for _, privilege := range revoked {
		claims = append(claims, resource.Claim{Thing: kind.Named(privilege + " on " + object), Terms: "revoked"})
	}
	return claims
}
