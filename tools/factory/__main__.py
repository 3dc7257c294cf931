from runner import run_modules

run_modules("factory")
