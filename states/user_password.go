package states

import (
	"cmp"
	"context"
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
		return runTool(ctx, w, "chage", "--lastday", "0", "--", u.Name)
	}}}, nil
}

// expiryDay returns `expires` as /etc/shadow has it: in days since 1970, with -1 for never.
func (u *user) expiryDay() (*int, error) {
	switch u.Expires {
	case "":
		return nil, nil
	case "never":
		return new(-1), nil
	}
	day, err := time.Parse(time.DateOnly, u.Expires)
	if err != nil || day.Unix() < 0 {
		return nil, resource.BadArg("expires", `it must be a date such as "2030-12-31", or "never"`)
	}
	return new(int(day.Unix() / (24 * 60 * 60))), nil
}

// planAging plans the fields of /etc/shadow that limit how long the password and the account last.
func (u *user) planAging(_ context.Context, h *host.Reader, have *host.User) ([]resource.Change, error) {
	expires, err := u.expiryDay()
	if err != nil {
		return nil, err
	}
	type limit struct {
		arg, option string
		// field is its place on a line of /etc/shadow, from 0.
		field int
		days  *int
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
		days := strconv.Itoa(*l.days)
		if l.field >= len(fields) || cmp.Or(fields[l.field], "-1") != days {
			details = append(details, l.arg)
			argv = append(argv, l.option+"="+days)
		}
	}
	if details == nil {
		return nil, nil
	}
	return []resource.Change{toolChange("set "+strings.Join(details, ", "), append(argv, "--", u.Name)...)}, nil
}
