package mysql

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"trueup/internal/clients/dbserver"
)

// Account is a user, from one host or pattern of hosts.
type Account struct{ User, Host string }

// SQL names the account in a statement.
func (a Account) SQL() string { return Ident(a.User) + "@" + Ident(a.Host) }

// grantee is the account as information_schema has it, without any escapes.
func (a Account) grantee() string { return "'" + a.User + "'@'" + a.Host + "'" }

// Server is a server's accounts, databases and grants.
type Server struct {
	// Admin is the account that we connect as.
	Admin             Account
	ReadOnly, UsesTLS bool
	// FoldsCase means that it keeps the names of databases and tables in lower case.
	FoldsCase bool
	Users     map[Account]*User
	Databases map[string]*Database
	// Privileges are all that this version has, and Plugins the ways to log in that are loaded.
	Privileges, Plugins []string

	grants map[string]map[Level]*Grant
}

// User is what the server holds of an Account.
type User struct {
	// Methods are its ways to log in, in the order in which they are tried.
	Methods        []Method
	Locked         bool
	MaxConnections int
	// RequireSSL is "none", "ssl", "x509", or "specified" for a certain certificate or cipher.
	RequireSSL string
}

// Database has a database's defaults for new tables.
type Database struct{ CharacterSet, Collation string }

// Server reads the accounts, databases and grants with one run of the client.
func (c *Client) Server(ctx context.Context) (*Server, error) {
	const queries = `
SELECT 'server', CURRENT_USER(), @@read_only, @@lower_case_table_names;
SELECT 'user', user, host, priv FROM mysql.global_priv;
SELECT 'database', schema_name, default_character_set_name, default_collation_name FROM information_schema.schemata;
SELECT 'plugin', plugin_name, '', '' FROM information_schema.plugins WHERE plugin_type = 'AUTHENTICATION' AND plugin_status = 'ACTIVE';
SELECT 'grant', grantee, privilege_type, is_grantable, '', '' FROM information_schema.user_privileges;
SELECT 'grant', grantee, privilege_type, is_grantable, table_schema, '' FROM information_schema.schema_privileges;
SELECT 'grant', grantee, privilege_type, is_grantable, table_schema, table_name FROM information_schema.table_privileges;
SHOW SESSION STATUS LIKE 'Ssl_cipher';
SHOW PRIVILEGES;
`
	return dbserver.Ask(ctx, c.answers, "", queries, func() (*Server, error) {
		out, err := c.run(ctx, queries)
		if err != nil && strings.Contains(err.Error(), "mysql.global_priv") && !strings.Contains(err.Error(), "denied") {
			return nil, fmt.Errorf("the server must be MariaDB 10.4 or later: %w", err)
		}
		if err != nil {
			return nil, err
		}
		return parseServer(out)
	})
}

func parseServer(out string) (*Server, error) {
	s := &Server{Users: map[Account]*User{}, Databases: map[string]*Database{}, grants: map[string]map[Level]*Grant{}}
	for _, row := range rows(out) {
		switch {
		case len(row) == 2:
			s.UsesTLS = row[1] != ""
		case len(row) == 3:
			s.Privileges = append(s.Privileges, strings.ToUpper(row[0]))
		case len(row) == 4 && row[0] == "server":
			at := max(strings.LastIndexByte(row[1], '@'), 0)
			s.Admin = Account{User: row[1][:at], Host: strings.TrimPrefix(row[1][at:], "@")}
			s.ReadOnly = row[2] != "0" && row[2] != "OFF"
			s.FoldsCase = row[3] != "0"
		case len(row) == 4 && row[0] == "user":
			user, err := parseUser(row[3])
			if err != nil {
				return nil, fmt.Errorf("read the account %s@%s: %w", row[1], row[2], err)
			}
			s.Users[Account{User: row[1], Host: row[2]}] = user
		case len(row) == 4 && row[0] == "database":
			s.Databases[row[1]] = &Database{CharacterSet: row[2], Collation: row[3]}
		case len(row) == 4 && row[0] == "plugin":
			s.Plugins = append(s.Plugins, row[1])
		case len(row) == 6 && row[0] == "grant":
			s.addPrivilege(row[1], Level{Database: row[4], Table: row[5]}, row[2], row[3] == "YES")
		default:
			return nil, errUnknownRow
		}
	}
	return s, nil
}

// parseUser reads a row of mysql.global_priv.
func parseUser(text string) (*User, error) {
	var stored struct {
		Method
		// Others has an empty item in the place of the method above.
		Others         []Method `json:"auth_or"`
		Locked         bool     `json:"account_locked"`
		MaxConnections int      `json:"max_user_connections"`
		SSLType        int      `json:"ssl_type"`
	}
	if err := json.Unmarshal([]byte(text), &stored); err != nil {
		return nil, err
	}
	if stored.Plugin == "" {
		stored.Plugin = Native
	}
	user := &User{Methods: stored.Others, Locked: stored.Locked, MaxConnections: stored.MaxConnections, RequireSSL: "specified"}
	if i := slices.Index(user.Methods, Method{}); i >= 0 {
		user.Methods[i] = stored.Method
	} else {
		user.Methods = append(user.Methods, stored.Method)
	}
	if kinds := []string{"none", "ssl", "x509"}; stored.SSLType < len(kinds) {
		user.RequireSSL = kinds[max(stored.SSLType, 0)]
	}
	return user, nil
}

// Unlogged returns statements that keep the rest of a session out of the slow log, and if we may, out of the general log.
func (s *Server) Unlogged() []string {
	statements := []string{"SET SESSION slow_query_log = 0"}
	if slices.Contains(s.Grant(s.Admin, Level{}).Privileges, "SUPER") {
		statements = append(statements, "SET SESSION sql_log_off = 1")
	}
	return statements
}
