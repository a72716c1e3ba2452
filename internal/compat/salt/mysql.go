package salt

import (
	"cmp"
	"os"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
)

var mysqlFunctions = stateFunctions{
	"mysql_user.present":     (*state).mysqlUser,
	"mysql_user.absent":      (*state).mysqlUser,
	"mysql_database.present": (*state).mysqlDatabase,
	"mysql_database.absent":  (*state).mysqlDatabase,
	"mysql_grants.present":   (*state).mysqlGrants,
	"mysql_grants.absent":    (*state).mysqlGrants,
}

// mysqlConnection reads the connection from the state, or else from the minion's settings, or else from an option file.
func (s *state) mysqlConnection() hcl.Expr {
	s.ignore("connection_db connection_charset connection_conv connection_use_unicode client_flags")
	given := func(name string) string {
		if s.args.Get("connection_"+name) != nil || s.args.Get("connection_default_file") != nil {
			return s.text("connection_" + name)
		}
		return s.setting("mysql." + name)
	}
	var options map[string]string
	group := cmp.Or(given("default_group"), "client")
	if file := given("default_file"); file != "" {
		s.dependsOnMachine()
		if rest, isInHome := strings.CutPrefix(file, "~/"); isInHome {
			file = s.home("") + "/" + rest
		}
		text, _ := os.ReadFile(file) // Salt too goes on without it
		options = mysqlOptions(string(text), group)
	}
	host := cmp.Or(given("host"), options["host"])
	port := cmp.Or(given("port"), options["port"])
	socket := cmp.Or(given("unix_socket"), options["socket"])
	if host != "" && host != "localhost" {
		socket = ""
	} else if socket != "" || port == "" || port == "3306" {
		host = ""
		port = ""
	}
	return hcl.Object(
		hcl.Field{Name: "host", Value: hcl.Text(host)},
		hcl.Field{Name: "port", Value: hcl.Text(port)},
		hcl.Field{Name: "socket", Value: hcl.Text(socket)},
		hcl.Field{Name: "user", Value: hcl.Text(cmp.Or(given("user"), options["user"]))},
		hcl.Field{Name: "password", Value: hcl.Text(cmp.Or(given("pass"), options["password"]))},
	)
}

// mysqlOptions returns the values of one group of an option file.
func mysqlOptions(text, group string) map[string]string {
	options := map[string]string{}
	isInGroup := false
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			isInGroup = line == "["+group+"]"
		} else if name, value, hasValue := strings.Cut(line, "="); hasValue && isInGroup {
			value = strings.TrimSpace(value)
			if len(value) > 1 && strings.ContainsAny(value[:1], `"'`) && value[0] == value[len(value)-1] {
				value = value[1 : len(value)-1]
			}
			options[strings.TrimSpace(name)] = value
		}
	}
	return options
}

func (s *state) mysqlUser() {
	defer s.refuseOnly("")
	connection := s.mysqlConnection()
	if s.removes() {
		s.addMySQLUser(connection).Set("ensure", `"absent"`).Set("force", "true")
		return
	}
	s.ignore("password_column")
	password := s.text("password")
	hash := s.text("password_hash")
	plugin := s.text("auth_plugin")
	usesSocket := s.flag("unix_socket", false) || plugin == "unix_socket" || plugin == "auth_socket"
	if !s.flag("allow_passwordless", false) && !usesSocket && password+hash == "" {
		s.failAtRun("Either password or password_hash must be given, unless allow_passwordless is True")
		return
	}
	b := s.addMySQLUser(connection).Set("unix_socket", hcl.When(usesSocket, "true"))
	switch {
	case password != "":
		b.Set("password", hcl.Quote(password)).Set("plugin", hcl.When(plugin == "ed25519", `"ed25519"`))
	case hash != "":
		b.Set("password_hash", hcl.Quote(hash))
	case !usesSocket:
		b.Set("passwordless", "true")
	}
	if !slices.Contains([]string{"", "mysql_native_password", "ed25519", "unix_socket", "auth_socket"}, plugin) {
		s.Refuse(s.arg("auth_plugin").Place, "The auth_plugin "+plugin, "There are mysql_native_password, ed25519 and unix_socket.")
	}
}

func (s *state) addMySQLUser(connection hcl.Expr) *hcl.Block {
	return s.add("mysql_user", "name").Set("host", s.quoted("host")).Set("connection", connection)
}

func (s *state) mysqlDatabase() {
	b := s.add("mysql_database", "name").Set("ensure", s.ensure()).Set("connection", s.mysqlConnection())
	if s.removes() {
		b.Set("force", "true")
	} else {
		b.Set("character_set", s.quoted("character_set")).Set("collation", s.quoted("collate"))
	}
	s.refuseOnly("")
}

func (s *state) mysqlGrants() {
	defer s.refuseOnly("")
	s.ignore("revoke_first") // Salt finds nothing to revoke, since it compares a database with a database's tables
	var privileges []string
	mayGrant := s.flag("grant_option", false)
	for _, privilege := range s.commaList("grant") {
		privilege = strings.ToUpper(strings.Join(strings.Fields(privilege), " "))
		switch {
		case strings.ContainsAny(privilege, "()"):
			s.Refuse(s.arg("grant").Place, "A privilege on columns", "")
		case privilege == "GRANT OPTION":
			mayGrant = true
		case privilege != "USAGE": // which every account has
			privileges = append(privileges, strings.TrimSuffix(privilege, " PRIVILEGES"))
		}
	}
	connection := s.mysqlConnection()
	host := s.quoted("host")
	target := mysqlTarget(s.text("database"), s.flag("escape", true))
	if s.text("user") == "" || s.text("database") == "" || isEmpty(s.arg("grant")) {
		jinja.Fail("it needs grant, database and user")
	}
	if privileges != nil {
		b := s.add("mysql_grant", "").
			Set("ensure", s.ensure()).
			Set("user", s.quoted("user")).
			Set("host", host).
			Set("privileges", hcl.Texts(privileges...)).
			Set("grant_option", hcl.When(mayGrant, hcl.Bool(!s.removes())))
		for _, field := range target {
			b.Set(field.Name, field.Value)
		}
		b.Set("connection", connection)
	} else if mayGrant {
		s.Refuse(s.arg("grant").Place, "The grant option without a privilege", "")
	}
	if needs := s.mysqlTLS(); needs != "" {
		s.addNext("mysql_user", "tls").
			Set("name", s.quoted("user")).
			Set("host", host).
			Set("require_ssl", hcl.Quote(needs)).
			Set("connection", connection)
	}
}

// mysqlTLS returns what ssl_option requires of the account, or "".
func (s *state) mysqlTLS() (needs string) {
	if _, isFlag := s.arg("ssl_option").AsFlag(); isFlag || s.removes() {
		return ""
	}
	for _, item := range s.arg("ssl_option").List() {
		for _, pair := range item.Entries() {
			if name := strings.ToLower(pair.Key.Text); name != "ssl" && name != "x509" {
				s.Refuse(pair.Value.Place, "The ssl_option "+pair.Key.Text, "There are SSL and X509.")
			} else if pair.Value.Flag(false) {
				needs = max(needs, name)
			}
		}
	}
	return needs
}

// mysqlTarget returns the arguments of mysql_grant for a text such as "shop.*". With escape, only % is a wildcard.
func mysqlTarget(text string, escape bool) []hcl.Field {
	dot := strings.LastIndexByte(text, '.')
	if dot < 0 {
		jinja.Fail("database must be DATABASE.TABLE, DATABASE.* or *.*")
	}
	database := text[:dot]
	table := text[dot+1:]
	if !escape {
		database = strings.ReplaceAll(strings.Trim(database, "`"), "%%", "%")
		table = strings.Trim(table, "`")
	}
	switch {
	case text == "*.*":
		return []hcl.Field{{Name: "global", Value: "true"}}
	case table != "*":
		return []hcl.Field{{Name: "database", Value: hcl.Quote(database)}, {Name: "table", Value: hcl.Quote(table)}}
	case !escape:
		return []hcl.Field{{Name: "database_pattern", Value: hcl.Quote(database)}}
	case strings.Contains(database, "%"):
		return []hcl.Field{{Name: "database_pattern", Value: hcl.Quote(strings.ReplaceAll(database, "_", `\_`))}}
	}
	return []hcl.Field{{Name: "database", Value: hcl.Quote(database)}}
}
