burnish_folder(train USES plan data report)
burnish_precompile(burnish_train)
burnish_embed_python(burnish_train wandb)
