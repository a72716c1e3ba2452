package states

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// A pruned account leaves its files, and useradd would give its uid, and with it those, to the next new user.

const retiredKey = "the uids of pruned accounts"

// retiredUIDs has the uid that each pruned account had, by its name. It is a stored format.
type retiredUIDs map[string]int

func retireUID(ctx context.Context, account *host.User) error {
	earlier, err := resource.Recall[retiredUIDs](ctx, retiredKey)
	if err != nil {
		return err
	}
	all := retiredUIDs{}
	maps.Copy(all, earlier)
	all[account.Name] = account.UID
	return resource.Remember(ctx, retiredKey, &all)
}

// uidOptions returns the options with which useradd gives a user who comes back their old uid, and anybody else none of the retired ones.
func (u *user) uidOptions(ctx context.Context, h *host.Reader) ([]string, error) {
	const firstOrdinary, lastOrdinary = 1000, 60000
	retired, err := resource.Recall[retiredUIDs](ctx, retiredKey)
	if err != nil || u.UID != nil {
		return nil, err
	}
	if uid, isBack := retired[u.Name]; isBack {
		if other, err := h.LocalUser(strconv.Itoa(uid)); other == nil {
			return []string{"--uid", strconv.Itoa(uid)}, err
		}
	}
	// useradd counts ordinary users upwards, and those of the system downwards.
	uids := slices.DeleteFunc(slices.Collect(maps.Values(retired)), func(uid int) bool { return (uid < firstOrdinary) != u.System || uid >= lastOrdinary })
	switch {
	case len(uids) == 0:
		return nil, nil
	case u.System:
		return []string{"--key", "SYS_UID_MAX=" + strconv.Itoa(slices.Min(uids)-1)}, nil
	}
	return []string{"--key", "UID_MIN=" + strconv.Itoa(slices.Max(uids)+1)}, nil
}
