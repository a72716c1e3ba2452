package jinja

import "math/big"

// bigInt is a whole number that does not fit in an Int, in decimal digits.
type bigInt string

// maxBits limits whole numbers. It leaves room for addresses of IPv6 and for digests.
const maxBits = 1000

func (bigInt) typeName() string { return "int" }

// FromBig returns a whole number of any size.
func FromBig(n *big.Int) Value {
	if n.IsInt64() {
		return Int(n.Int64())
	}
	if n.BitLen() > maxBits {
		Fail("a whole number has grown past %d bits", maxBits)
	}
	return bigInt(n.String())
}

// toBig returns a whole number, or nil for any other value.
func toBig(v Value) *big.Int {
	if n, ok := integer(v); ok {
		return big.NewInt(int64(n))
	}
	digits, _ := v.(bigInt)
	n, _ := new(big.Int).SetString(string(digits), 10)
	return n
}

// calculateWhole applies an operator other than /. As in Python, a remainder has the sign of the divisor.
func calculateWhole(x *big.Int, operator string, y *big.Int) Value {
	switch operator {
	case "+":
		return FromBig(x.Add(x, y))
	case "-":
		return FromBig(x.Sub(x, y))
	case "*":
		return FromBig(x.Mul(x, y))
	case "**":
		if x.BitLen() > 1 && y.Cmp(big.NewInt(maxBits)) > 0 {
			Fail("a whole number has grown past %d bits", maxBits)
		}
		return FromBig(x.Exp(x, y, nil))
	}
	quotient, remainder := new(big.Int).QuoRem(x, y, new(big.Int))
	if remainder.Sign() == -y.Sign() {
		quotient.Sub(quotient, big.NewInt(1))
		remainder.Add(remainder, y)
	}
	if operator == "%" {
		return FromBig(remainder)
	}
	return FromBig(quotient)
}
