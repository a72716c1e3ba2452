package cloudconfig

import (
	"cmp"
	"crypto/rand"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/lang/lazy"
)

// newPassword is a password that chpasswd or password gives a user. kind is "hash", "text" or "RANDOM".
type newPassword struct {
	from              *yaml11.Node
	user, kind, value string
}

var passwordHash = lazy.Regexp(`^\$(1|2[aby]|5|6|y)(\$[^:]+){2}$`)

// guessKind returns the kind of a password that is given without one.
func guessKind(password string) string {
	switch {
	case password == "R" || password == "RANDOM":
		return "RANDOM"
	case passwordHash().MatchString(password):
		return "hash"
	}
	return "text"
}

func (t *translator) readPasswords() {
	chpasswd := t.config.Get("chpasswd")
	password := t.config.Get("password")
	expire := chpasswd.Get("expire").Flag(true)
	all := readPasswordUsers(chpasswd.Get("users"))
	all = append(all, readPasswordList(chpasswd.Get("list"))...)
	if text := password.Str(); text != "" {
		if a := t.defaultUser(); a != nil && all == nil {
			all = append(all, newPassword{from: password, user: a.name, kind: guessKind(text), value: text})
		} else {
			password.Note(diag.Warning, "password is not carried out",
				"It is the default user's, and counts only if there is one and chpasswd lists nobody.")
		}
	}
	for _, p := range all {
		if p.value == "" && p.kind != "RANDOM" {
			p.from.Note(diag.Warning, "The password of "+p.user+" is not set", "It is empty, which would let anyone log in.")
			continue
		}
		a := t.account(p.user, p.from)
		a.expire = expire
		switch p.kind {
		case "RANDOM":
			a.random = rand.Text()[:20]
			a.password = hcl.Field{Name: "password", Value: hcl.Quote(a.random)}
		case "hash":
			a.password = hcl.Field{Name: "password_hash", Value: hcl.Quote(p.value)}
		default:
			a.password = hcl.Field{Name: "password", Value: hcl.Quote(p.value)}
		}
	}
}

func readPasswordUsers(users *yaml11.Node) (all []newPassword) {
	for _, entry := range users.List() {
		kind := cmp.Or(entry.Get("type").Str(), "hash")
		value := entry.Get("password")
		hasPassword := kind == "RANDOM" || (value.Given() && (kind == "hash" || kind == "text"))
		if !hasPassword || !entry.Get("name").Given() {
			entry.Errorf("It needs a name, and a password of the type hash or text, or the type RANDOM.")
			continue
		}
		all = append(all, newPassword{from: entry, user: entry.Get("name").Str(), kind: kind, value: value.Str()})
	}
	return all
}

// readPasswordList reads the older form of chpasswd, which has lines of NAME:PASSWORD.
func readPasswordList(list *yaml11.Node) (all []newPassword) {
	for _, entry := range list.List() {
		for line := range strings.Lines(entry.Str()) {
			name, value, found := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
			if found {
				all = append(all, newPassword{
					from:  entry,
					user:  strings.TrimSpace(name),
					kind:  guessKind(value),
					value: value,
				})
			} else if strings.TrimSpace(line) != "" {
				entry.Errorf("Each line is NAME:PASSWORD.")
			}
		}
	}
	return all
}

var (
	// accountPath matches the path of a value that is about accounts.
	accountPath = lazy.Regexp(`^(users?|chpasswd|system_info\.default_user)\b`)
	// passwordKey matches a key whose value is or holds a password.
	passwordKey = lazy.Regexp(`(?i)^(password|passwd|(hashed|plain.text).passw(or)?d|list)\b`)
	plainKey    = lazy.Regexp(`^[\w-]+$`)
)

// findPasswordParts records each value whose key may be part of a password, with the path of its mapping.
// Within braces, a comma ends a password that has no quotes, and the rest of it becomes a key.
func findPasswordParts(n *yaml11.Node, found map[*yaml11.Node]string) {
	for _, item := range n.Items {
		findPasswordParts(item, found)
	}
	var password *yaml11.Node
	for _, pair := range n.Pairs {
		follows := password != nil && password.File == pair.Key.File && password.Line == pair.Key.Line
		isOdd := !pair.Value.Given() || !plainKey().MatchString(pair.Key.Text)
		if follows || (isOdd && accountPath().MatchString(n.Path)) {
			found[pair.Value] = cmp.Or(n.Path, "the document")
		}
		if passwordKey().MatchString(pair.Key.Text) {
			password = pair.Value
		}
		findPasswordParts(pair.Value, found)
	}
}

// setPassword sets a user's password and its lock. chpasswd wins over the user's own fields.
func (t *translator) setPassword(step *Step, b *hcl.Block, a *account) {
	f := a.fields
	given := f.Get("hashed_passwd")
	if a.found == nil {
		given = f.Get("hashed_passwd", "passwd")
	}
	hash := given.Str()
	text := f.Get("plain_text_passwd").Str()
	lock := f.Get("lock_passwd")
	locked := lock.Flag(true)
	switch {
	case a.password.Name != "":
		b.Set(a.password.Name, a.password.Value).
			Set("locked", "false").
			Set("expire_password", hcl.When(a.expire, "true"))
		t.rehash(step, a, false, a.expire)
	case hash != "" && !strings.ContainsAny(hash[:1], "$*!"):
		given.Errorf("It must be a hash, as from openssl passwd -6. For the password itself there is plain_text_passwd.")
	case hash != "" || text != "":
		b.Set("password_hash", hcl.Text(hash)).
			Set("password", hcl.When(hash == "", hcl.Text(text))).
			Set("locked", hcl.Bool(locked))
		t.rehash(step, a, locked, false)
		if !lock.Given() {
			t.Add(diag.Warning, a.from, "The password of "+a.name+" is locked",
				"That is the default. To log in with it, add lock_passwd: false.")
		}
	case a.name == "root" && locked && (a.isDefault || !lock.Given()): // adding a key for root must not lock root
	case locked && (lock.Given() || (a.found != nil && a.declared)):
		b.Set("locked", "true")
	case !locked && a.found != nil && strings.HasPrefix(a.found.hash, "!$"):
		b.Set("locked", "false")
	}
}

// setThroughPAM stores a password with the machine's own hash. It reads the password, and then locks or expires it again.
const setThroughPAM = `IFS= read -r password
printf '%s:%s\n' "$1" "$password" | chpasswd
if [ "$2" = true ]; then usermod --lock -- "$1"; fi
if [ "$3" = true ]; then chage --lastday 0 -- "$1"; fi
`

// rehash has a boot store a password that is given as text as the distribution does. The user's block stores
// it as SHA-512, which a later apply can compare.
func (t *translator) rehash(step *Step, a *account, locked, expires bool) {
	password := a.block.Get("password")
	if !t.Booting || password == "" || strings.Contains(string(password), `\n`) || !t.hasProgram("chpasswd") {
		return
	}
	t.shell(step, "password_"+a.name, a.from, setThroughPAM, hcl.Quote(a.name), hcl.Bool(locked), hcl.Bool(expires)).
		Set("stdin", `sensitive("${`+password+`}\n")`).
		Set("onchanges", hcl.List(a.block.Ref()))
}
