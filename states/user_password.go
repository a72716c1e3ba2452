package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/GehirnInc/crypt/sha512_crypt"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// hashOf keeps the old hash if it is of this password, since each new one has a new salt.
func hashOf(password, old string) (string, error) {
	if strings.HasPrefix(old, sha512_crypt.MagicPrefix) && sha512_crypt.New().Verify(old, []byte(password)) == nil {
		return old, nil
	}
	return sha512_crypt.New().Generate([]byte(password), nil)
}

// planPassword treats the field in /etc/shadow as a lock, which is a leading !, and a hash.
func (u *user) planPassword(_ context.Context, h *host.Reader, have *host.User) ([]resource.Change, error) {
	if u.PasswordHash == nil && u.Password == nil && u.Locked == nil {
		return nil, nil
	}
	field := "!" // as useradd leaves it
	if have != nil {
		current, found, err := h.PasswordHash(u.Name)
		if err != nil {
			return nil, err
		}
		if found {
			field = current
		}
	}
	oldHash := strings.TrimLeft(field, "!")
	wasLocked := oldHash != field
	hash := oldHash
	locked := wasLocked
	if u.PasswordHash != nil {
		hash = strings.TrimLeft(*u.PasswordHash, "!")
		// A bare ! only means that there was no password yet.
		locked = hash != *u.PasswordHash || (wasLocked && strings.HasPrefix(oldHash, "$"))
	}
	if u.Password != nil {
		var err error
		hash, err = hashOf(*u.Password, oldHash)
		if err != nil {
			return nil, err
		}
		locked = wasLocked && strings.HasPrefix(oldHash, "$")
	}
	if u.Locked != nil {
		locked = *u.Locked
	}
	if u.ExpirePassword && strings.HasPrefix(oldHash, "$") {
		wasGiven, err := u.wasGivenPassword(h)
		if err != nil {
			return nil, err
		}
		if wasGiven { // any other that the account has by now is the user's own choice
			hash = oldHash
		}
	}

	var doing []string
	if hash != oldHash {
		doing = append(doing, "set")
	}
	if locked && !wasLocked {
		doing = append(doing, "lock")
	} else if wasLocked && !locked && (hash == oldHash || strings.HasPrefix(oldHash, "$")) {
		doing = append(doing, "unlock")
	}
	if doing == nil {
		return nil, nil
	}
	// chpasswd would make the same password count as new.
	if hash != "" && field == hash && locked {
		return []resource.Change{toolChange("lock the password", "usermod", "--lock", "--", u.Name)}, nil
	}
	if hash != "" && field == "!"+hash && !locked {
		return []resource.Change{toolChange("unlock the password", "usermod", "--unlock", "--", u.Name)}, nil
	}
	field = cmp.Or(hash, "*") // an empty field would let anyone in
	if locked {
		field = "!" + hash
	}
	return []resource.Change{{Summary: strings.Join(doing, " and ") + " the password", Apply: func(ctx context.Context, w *host.Writer) error {
		cmd := host.Tool("chpasswd", "--encrypted")
		cmd.Stdin = u.Name + ":" + field + "\n"
		if _, err := w.Output(ctx, cmd); err != nil || !u.ExpirePassword || hash == oldHash {
			return err
		}
		if err := runTool(ctx, w, "chage", "--lastday", "0", "--", u.Name); err != nil {
			return err
		}
		return u.noteFirstPassword(ctx, w, hash)
	}}}, nil
}

// firstPasswordPath is where the hash of a user's first password is kept. That is not among the
// memos, since without it a password that others know would replace the user's own.
func firstPasswordPath(name string) string { return "/etc/trueup/first-passwords/" + name }

// isDeclaredPassword reports whether a hash is that of the declared password.
func (u *user) isDeclaredPassword(hash string) bool {
	if u.Password != nil {
		same, _ := hashOf(*u.Password, hash) // it can only fail to make a new one
		return hash != "" && same == hash
	}
	return u.PasswordHash != nil && hash != "" && strings.TrimLeft(*u.PasswordHash, "!") == hash
}

// wasGivenPassword reports whether the account has had the declared password as its first.
func (u *user) wasGivenPassword(h *host.Reader) (bool, error) {
	noted, err := readText(h, firstPasswordPath(u.Name))
	return u.isDeclaredPassword(strings.TrimSpace(noted)), err
}

func (u *user) noteFirstPassword(ctx context.Context, w *host.Writer, hash string) error {
	path := firstPasswordPath(u.Name)
	if err := w.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	return w.WriteFile(ctx, path, host.Put{Content: host.Bytes([]byte(hash + "\n")), Attrs: host.Attrs{Mode: new(uint32(0o600))}})
}

// Prepare notes a first password that the account has already, so that this is not given again.
func (u *user) Prepare(ctx context.Context, w *host.Writer) error {
	if !u.ExpirePassword || u.Ensure == absent {
		return nil
	}
	if wasGiven, err := u.wasGivenPassword(w.Reader); err != nil || wasGiven {
		return err
	}
	field, _, err := w.PasswordHash(u.Name)
	hash := strings.TrimLeft(field, "!")
	if err != nil || !u.isDeclaredPassword(hash) {
		return err
	}
	return u.noteFirstPassword(ctx, w, hash)
}

// expiryDay returns `expires` as /etc/shadow has it: in days since 1970, with -1 for never.
func (u *user) expiryDay() (*resource.Signed, error) {
	switch u.Expires {
	case "":
		return nil, nil
	case "never":
		return new(resource.Signed(-1)), nil
	}
	day, err := time.Parse(time.DateOnly, u.Expires)
	if err != nil || day.Unix() < 0 {
		return nil, resource.BadArg("expires", `it must be a date such as "2030-12-31", or "never"`)
	}
	return new(resource.Signed(day.Unix() / (24 * 60 * 60))), nil
}

// planAging plans the fields of /etc/shadow that limit how long the password and the account last.
func (u *user) planAging(ctx context.Context, h *host.Reader, have *host.User) ([]resource.Change, error) {
	expires, err := u.expiryDay()
	if err != nil {
		return nil, err
	}
	type limit struct {
		arg, option string
		// field is its place on a line of /etc/shadow, from 0.
		field int
		days  *resource.Signed
	}
	limits := slices.DeleteFunc([]limit{
		{"min_days", "--mindays", 3, u.MinDays},
		{"max_days", "--maxdays", 4, u.MaxDays},
		{"warn_days", "--warndays", 5, u.WarnDays},
		{"inactive_days", "--inactive", 6, u.InactiveDays},
		{"expires", "--expiredate", 7, expires},
	}, func(l limit) bool { return l.days == nil })
	if len(limits) == 0 {
		return nil, nil
	}
	var fields []string
	if have != nil {
		fields, err = h.Shadow(u.Name)
		if err != nil {
			return nil, err
		}
	}
	var details []string
	argv := []string{"chage"}
	for _, l := range limits {
		days := strconv.Itoa(int(*l.days))
		if l.field < len(fields) && cmp.Or(fields[l.field], "-1") == days {
			continue
		}
		if l.arg == "min_days" && !hasMinDays(ctx, h) {
			if *l.days > 0 {
				return nil, errors.New("this machine's shadow tools have no minimum age for a password, and erase one; leave min_days out")
			}
			continue
		}
		details = append(details, l.arg)
		argv = append(argv, l.option+"="+days)
	}
	if details == nil {
		return nil, nil
	}
	summary := "set " + strings.Join(details, ", ")
	after := slices.Clone(fields)
	for _, l := range limits {
		if l.field < len(after) {
			after[l.field] = strconv.Itoa(int(*l.days))
		}
	}
	keepsPassword := u.Password == nil && (u.PasswordHash == nil || (len(fields) > 1 && fields[1] == *u.PasswordHash))
	if why := whyShutOut(after, keepsPassword); why != "" && why != whyShutOut(fields, keepsPassword) {
		if h.CameThrough(have) {
			return nil, fmt.Errorf("with these limits %s, and this run has come through that account; renew its password first, or lift them", why)
		}
		summary += ", so that " + why
	}
	return []resource.Change{toolChange(summary, append(argv, "--", u.Name)...)}, nil
}

// whyShutOut says why an account with these fields of /etc/shadow cannot log in today, even by key, or returns "".
// A password that is about to be replaced is not old.
func whyShutOut(fields []string, keepsPassword bool) string {
	days := func(field int) int {
		number, err := strconv.Atoi(fields[field])
		if err != nil {
			return -1
		}
		return number
	}
	const changed, maximum, inactive, expires = 2, 4, 6, 7
	if len(fields) <= expires {
		return ""
	}
	today := int(time.Now().Unix() / (24 * 60 * 60))
	overdue := today - days(changed) - days(maximum)
	switch {
	case days(expires) > 0 && days(expires) <= today:
		return "the account has expired"
	case !keepsPassword || days(changed) <= 0 || days(maximum) < 0 || overdue <= 0:
		return ""
	case days(inactive) >= 0 && overdue > days(inactive):
		return "the account is disabled at once, for the age of its password"
	}
	return "the password is too old already, and a login without a terminal fails"
}

// hasMinDays reports whether chage knows that limit. Without a chage it is taken to, since one may yet be installed.
func hasMinDays(ctx context.Context, h *host.Reader) bool {
	out, err := h.Run(ctx, host.Tool("chage", "--help"))
	usage := out.Stdout + out.Stderr
	return err != nil || !strings.Contains(usage, "--maxdays") || strings.Contains(usage, "--mindays")
}

func (u *user) checkAging() error {
	var errs []error
	for i, days := range []*resource.Signed{u.MinDays, u.MaxDays, u.WarnDays, u.InactiveDays} {
		if args := []string{"min_days", "max_days", "warn_days", "inactive_days"}; days != nil && *days < -1 {
			errs = append(errs, resource.BadArg(args[i], "it must be a number of days, or -1 for no limit"))
		}
	}
	return errors.Join(errs...)
}
