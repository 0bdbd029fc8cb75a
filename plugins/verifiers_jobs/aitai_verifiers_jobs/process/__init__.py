"""What runs inside the sandbox, beside the job's code. Only this package imports verifiers."""
