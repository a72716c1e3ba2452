package states

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"trueup/internal/clients/dbserver"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// databaseBlock is what each of the types for a database server can do.
type databaseBlock interface {
	resource.HasTraits
	resource.Validator
	resource.Related
	resource.Considerate
}

// errUnforeseeable is how a planner says that only apply can tell, since what it asks about has yet to be made.
var errUnforeseeable = errors.New("it is not known before apply")

// alterations collects the parts of one change.
type alterations struct {
	summaries, statements []string
	makes                 []resource.Thing
}

func (a *alterations) add(summary string, statements ...string) {
	a.summaries = append(a.summaries, summary)
	a.statements = append(a.statements, statements...)
}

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

// planUnseen is the plan of a block whose server could not be read. An earlier block may start the server,
// or set up the user that this one connects as.
func (p databaseProduct) planUnseen(declared resource.Declared, user string, err error) ([]resource.Change, error) {
	if _, isRefused := errors.AsType[*dbserver.LoginError](err); isRefused && user != "" {
		return p.awaitServer([]resource.Requirement{{Thing: p.login(user), Problem: err.Error()}}), nil
	}
	if _, isDown := errors.AsType[*dbserver.DownError](err); !isDown {
		return nil, err
	}
	return p.awaitServer([]resource.Requirement{{Thing: p.service(declared), Problem: err.Error()}}), nil
}

// login is what a change to a user brings about, and what a block that connects as that user comes after.
func (p databaseProduct) login(user string) resource.Thing {
	return resource.Kind(p.name + " login of").Named(user)
}

// service returns the server's unit: one that is declared under another name, or else the usual one.
func (p databaseProduct) service(declared resource.Declared) resource.Thing {
	thing := resource.Unit.Named(p.units[0] + ".service")
	for unit, claimant := range declared.All(resource.Unit) {
		stem, _, _ := strings.Cut(strings.TrimSuffix(unit.Name, ".service"), "@")
		if slices.Contains(p.units, stem) && !claimant.Removal && unit.Name != p.units[0]+".service" {
			thing = unit
		}
	}
	return thing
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
	return ("removal of the " + thing.Kind).Named(thing.Name)
}

// removalsOf is offered by each block that drops a thing of the kind, and needed by those that must be dropped before it.
func removalsOf(kind resource.Kind) resource.Thing {
	return resource.Kind("removal of any").Named(string(kind))
}

func connectionFileNeeds(paths ...string) []resource.Need {
	var needs []resource.Need
	for _, path := range paths {
		if path != "" {
			needs = append(needs, resource.Need{Thing: resource.Path.Named(path), Why: "file of its connection"})
		}
	}
	return needs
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
	if name == "" || strings.ContainsFunc(name, func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("_-.", c)
	}) {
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
