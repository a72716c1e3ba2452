package mysql

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Level is what privileges are granted on. The zero Level is the whole server. Without a Table,
// Database is a pattern as for LIKE.
type Level struct{ Database, Table string }

// SQL names the level in a GRANT.
func (l Level) SQL() string {
	switch {
	case l.Database == "":
		return "*.*"
	case l.Table == "":
		return Ident(l.Database) + ".*"
	}
	return Ident(l.Database) + "." + Ident(l.Table)
}

// Privileges lists all that any version of MariaDB has at the level.
func (l Level) Privileges() []string {
	list := "SELECT,INSERT,UPDATE,DELETE,CREATE,DROP,REFERENCES,INDEX,ALTER,CREATE VIEW,SHOW VIEW,TRIGGER,DELETE HISTORY"
	if l.Table == "" {
		list += ",CREATE TEMPORARY TABLES,LOCK TABLES,EXECUTE,CREATE ROUTINE,ALTER ROUTINE,EVENT,SHOW CREATE ROUTINE"
	}
	if l.Database == "" {
		list += ",RELOAD,SHUTDOWN,PROCESS,FILE,SHOW DATABASES,SUPER,REPLICATION SLAVE,BINLOG MONITOR,CREATE USER,CREATE TABLESPACE,SET USER," +
			"FEDERATED ADMIN,CONNECTION ADMIN,READ_ONLY ADMIN,REPLICATION SLAVE ADMIN,REPLICATION MASTER ADMIN,BINLOG ADMIN,BINLOG REPLAY,SLAVE MONITOR"
	}
	return strings.Split(list, ",")
}

// Aliases maps the other names of privileges to those that the server shows.
func Aliases() map[string]string {
	return map[string]string{
		"REPLICATION CLIENT":        "BINLOG MONITOR",
		"REPLICATION REPLICA":       "REPLICATION SLAVE",
		"REPLICATION REPLICA ADMIN": "REPLICATION SLAVE ADMIN",
		"REPLICA MONITOR":           "SLAVE MONITOR",
		"READ ONLY ADMIN":           "READ_ONLY ADMIN",
	}
}

// Exactly returns the pattern that matches one database and no other.
func Exactly(database string) string {
	return strings.NewReplacer(`\`, `\\`, "_", `\_`, "%", `\%`).Replace(database)
}

// Grant is what an account has been granted at one Level.
type Grant struct {
	Privileges []string
	Grantable  bool
}

// IsEmpty reports whether it gives nothing.
func (g Grant) IsEmpty() bool { return len(g.Privileges) == 0 && !g.Grantable }

func (s *Server) addPrivilege(grantee string, level Level, privilege string, grantable bool) {
	if s.grants[grantee] == nil {
		s.grants[grantee] = map[Level]*Grant{}
	}
	grant := s.grants[grantee][level]
	if grant == nil {
		grant = &Grant{Grantable: grantable}
		s.grants[grantee][level] = grant
	}
	if privilege != "USAGE" { // which stands for none
		grant.Privileges = append(grant.Privileges, privilege)
	}
}

// Grant returns what has been granted to an account at just that level.
func (s *Server) Grant(account Account, level Level) Grant {
	if grant := s.grants[account.grantee()][level]; grant != nil {
		return *grant
	}
	return Grant{}
}

// Wildcard returns the pattern by which an account has privileges on a database, or "". MariaDB uses only the
// most specific grant that matches, so one for just that database takes the pattern's place.
func (s *Server) Wildcard(account Account, database string, except ...string) string {
	var patterns []string
	for level := range maps.Keys(s.grants[account.grantee()]) {
		if level.Table == "" && level.Database != "" && !slices.Contains(except, level.Database) {
			patterns = append(patterns, level.Database)
		}
	}
	slices.Sort(patterns)
	best := ""
	most := -1
	for _, pattern := range patterns {
		if matches, specificity := like(pattern, database); matches && specificity > most {
			best = pattern
			most = specificity
		}
	}
	return best
}

// like matches a name against a pattern. A pattern is the more specific, the more characters it fixes, and then
// the fewer open ends it has.
func like(pattern, name string) (matches bool, specificity int) {
	const fixed, single = 1 << 16, 1 << 8
	expression := "(?s)^"
	specificity = single - 1
	isEscaped := false
	for _, c := range pattern {
		switch {
		case isEscaped || !strings.ContainsRune(`\_%`, c):
			expression += regexp.QuoteMeta(string(c))
			specificity += fixed
		case c == '_':
			expression += "."
			specificity += single
		case c == '%':
			expression += ".*"
			specificity--
		}
		isEscaped = c == '\\' && !isEscaped
	}
	matches, _ = regexp.MatchString(expression+"$", name) // every part of it is valid
	return matches, specificity
}
