from common.runner import run_modules

run_modules("recipes")
