package states

import (
	"slices"
	"strconv"
	"strings"

	"trueup/internal/diag"
	"trueup/internal/resource"
)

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

// grantOptionClaim makes a conflict of two blocks that disagree on whether a privilege may be passed on.
func grantOptionClaim(privilege resource.Thing, allowed bool) resource.Claim {
	thing := ("grant option of the " + privilege.Kind).Named(privilege.Name)
	return resource.Claim{Thing: thing, Terms: "to be " + strconv.FormatBool(allowed)}
}

// splitPrivileges returns the privileges that a grant's role must have and those that it must not, among all that there are.
func splitPrivileges(named, all []string, ensure string, exclusive bool) (granted, revoked []string) {
	if slices.Contains(named, allPrivileges) {
		named = all
	}
	switch {
	case ensure == absent:
		return nil, named
	case exclusive:
		return named, without(all, named)
	}
	return named, nil
}
