package states

import (
	"context"
	"slices"

	"trueup/internal/clients/postgres"
	"trueup/internal/resource"
)

// appliedPassword stands in for a verifier that the server does not show to an administrator who is no superuser.
type appliedPassword struct {
	// OID tells the role from a later one of its name.
	OID int64 `json:"oid"`
	// Hash is a salted hash of what the block declared.
	Hash string `json:"hash"`
}

func (r *postgresRole) memoKey() string {
	return "password of the " + r.thing(pgRole, r.Name, "").String()
}

// declaredPassword is all that the block says of the password, as one text.
func (r *postgresRole) declaredPassword() string {
	switch {
	case r.Password != nil:
		return "password " + r.PasswordEncryption + " " + *r.Password
	case r.PasswordHash != nil:
		return "hash " + *r.PasswordHash
	case r.RemovePassword:
		return "none"
	}
	return ""
}

// accepts reports whether a password will still be the role's once the block is applied, given that it is now.
func (r *postgresRole) accepts(password string) bool {
	switch {
	case r.RemovePassword:
		return false
	case r.KeepPassword:
		return true
	case r.Password != nil:
		return *r.Password == password
	case r.PasswordHash != nil:
		return postgres.Matches(*r.PasswordHash, r.Name, password)
	}
	return true
}

func (r *postgresRole) passwordDiffers(ctx context.Context, v *postgresView, have *postgres.Role) (bool, error) {
	switch {
	case r.declaredPassword() == "":
		return false, nil
	case v.Roles[r.Name] == nil:
		return !r.RemovePassword, nil
	case !v.SeesPasswords && r.KeepPassword && !r.RemovePassword:
		return false, nil
	case !v.SeesPasswords:
		applied, err := resource.Recall[appliedPassword](ctx, r.memoKey())
		return applied.OID != have.OID || !postgres.Matches(applied.Hash, r.Name, r.declaredPassword()), err
	case r.RemovePassword:
		return have.Verifier != "", nil
	case r.KeepPassword:
		return have.Verifier == "", nil
	case r.PasswordHash != nil:
		return have.Verifier != *r.PasswordHash, nil
	case r.PasswordEncryption != "" && r.PasswordEncryption != postgres.Method(have.Verifier):
		return true, nil
	}
	return !postgres.Matches(have.Verifier, r.Name, *r.Password), nil
}

// applyWithPassword runs the statements and sets the password, in one transaction.
func (r *postgresRole) applyWithPassword(ctx context.Context, v *postgresView, statements []string) error {
	value := "NULL"
	if r.PasswordHash != nil {
		value = postgres.Literal(*r.PasswordHash)
	} else if r.Password != nil {
		verifier, err := postgres.NewVerifier(r.method(v), r.Name, *r.Password, v.Iterations)
		if err != nil {
			return err
		}
		value = postgres.Literal(verifier)
	}
	set := postgres.Unlogged("ALTER ROLE " + postgres.Ident(r.Name) + " PASSWORD " + value)
	err := v.client.Exec(ctx, "", postgres.Atomically(append(slices.Clip(statements), set)...)...)
	if err != nil || v.SeesPasswords {
		return err
	}
	after, err := v.client.Cluster(ctx)
	if err != nil || after.Roles[r.Name] == nil {
		return err
	}
	hash, err := postgres.NewVerifier(postgres.SCRAM, r.Name, r.declaredPassword(), v.Iterations)
	if err != nil {
		return err
	}
	return resource.Remember(ctx, r.memoKey(), &appliedPassword{OID: after.Roles[r.Name].OID, Hash: hash})
}
