package circuit

// Op is the operation of an Instruction.
type Op int32

const (
	// Linear is Bias + Σ Coefficient·register.
	Linear Op = iota
	// LogSumExp is ln Σ exp(register + Coefficient), with the largest exponent
	// taken out first.
	LogSumExp
	// Log is the logarithm of its one register. An interpreter in float32
	// raises the argument to 1e-37 first, so that every register stays finite.
	Log
	// Exp is the exponential of its one register.
	Exp
)

// Term is one operand of an Instruction.
type Term struct {
	Register    int32
	Coefficient float64
}

// Instruction writes one register. Out is never one of its own operands.
type Instruction struct {
	Op    Op
	Out   int32
	Bias  float64
	Terms []Term
}

// Program is a compiled circuit: straight-line code over registers, each of
// which holds one number per row of a batch. On entry register i holds the
// probability of leaf i and register Leaves+i its complement; no instruction
// writes to those.
type Program struct {
	Leaves       int
	Registers    int
	Instructions []Instruction
	Outputs      []int32 // the register of each class's corrected probability
}
